package io.lakegate.spark.client;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.util.internal.logging.InternalLoggerFactory;
import io.grpc.netty.shaded.io.netty.util.internal.logging.JdkLoggerFactory;
import io.lakegate.spark.LakegateException;
import java.io.File;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * One channel for each server. Spark makes a catalog for every session and stream, and closes none.
 */
final class Channels {
  private static final Map<Target, ManagedChannel> OPEN = new ConcurrentHashMap<>();
  private static final Logger TRANSPORT_LOG =
      Logger.getLogger(NettyChannelBuilder.class.getPackageName());

  static {
    // At Spark's debug level, the transport would log each call's headers, and the token with them.
    InternalLoggerFactory.setDefaultFactory(JdkLoggerFactory.INSTANCE);
    TRANSPORT_LOG.setLevel(Level.INFO);
  }

  private record Target(String address, boolean hasTls, String ca, String cert, String key) {}

  private Channels() {}

  static ManagedChannel to(String address, CaseInsensitiveStringMap options) {
    String ca = options.get("tlsCa");
    String cert = options.get("tlsCert");
    String key = options.get("tlsKey");
    if ((cert == null) != (key == null)) {
      throw new LakegateException("BAD_REQUEST", "set tlsCert and tlsKey together");
    }
    boolean hasTls = options.getBoolean("tls", false) || ca != null || cert != null;
    return OPEN.computeIfAbsent(new Target(address, hasTls, ca, cert, key), Channels::open);
  }

  private static ManagedChannel open(Target target) {
    return NettyChannelBuilder.forTarget("dns:///" + target.address(), credentialsOf(target))
        // The server bounds messages, and its refusal names the limit.
        .maxInboundMessageSize(Integer.MAX_VALUE)
        .maxInboundMetadataSize(1 << 20)
        // A connection that a load balancer has dropped would leave its calls waiting for ever.
        .keepAliveTime(10, TimeUnit.SECONDS)
        .disableRetry()
        .disableServiceConfigLookUp()
        .build();
  }

  private static ChannelCredentials credentialsOf(Target target) {
    if (!target.hasTls()) {
      return InsecureChannelCredentials.create();
    }
    TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
    try {
      if (target.ca() != null) {
        tls.trustManager(new File(target.ca()));
      }
      if (target.cert() != null) {
        tls.keyManager(new File(target.cert()), new File(target.key()));
      }
    } catch (IOException error) {
      throw new LakegateException("BAD_FILE", "a TLS file cannot be read: " + error.getMessage());
    }
    return tls.build();
  }
}
