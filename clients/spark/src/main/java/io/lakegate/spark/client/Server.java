package io.lakegate.spark.client;

import com.google.protobuf.Timestamp;
import io.grpc.Channel;
import io.grpc.ClientInterceptors;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.MetadataUtils;
import io.lakegate.spark.LakegateException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import lakegate.v1.CommitServiceGrpc;
import lakegate.v1.NamespaceServiceGrpc;
import lakegate.v1.StatementServiceGrpc;
import lakegate.v1.TableServiceGrpc;
import lakegate.v1.WriterServiceGrpc;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** The driver's way to a Lakegate server. Executors never call it. */
public final class Server {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final long FIRST_DELAY_MS = 50;
  private static final long MAX_DELAY_MS = 2_000;
  private static final int MAX_NAME_LENGTH = 200;

  private final CaseInsensitiveStringMap options;
  private final String address;
  private final ManagedChannel channel;
  private final long resendForMs;
  private volatile boolean hasAnswered;

  /** One try of a call. {@code firstSentAt} is null unless an earlier try may have committed. */
  public record Call(Channel channel, String requestId, Timestamp firstSentAt) {
    public TableServiceGrpc.TableServiceBlockingStub tables() {
      return TableServiceGrpc.newBlockingStub(channel);
    }

    public NamespaceServiceGrpc.NamespaceServiceBlockingStub namespaces() {
      return NamespaceServiceGrpc.newBlockingStub(channel);
    }

    public CommitServiceGrpc.CommitServiceBlockingStub commits() {
      return CommitServiceGrpc.newBlockingStub(channel);
    }

    public StatementServiceGrpc.StatementServiceBlockingStub statements() {
      return StatementServiceGrpc.newBlockingStub(channel);
    }

    public WriterServiceGrpc.WriterServiceBlockingStub writers() {
      return WriterServiceGrpc.newBlockingStub(channel);
    }
  }

  public Server(String catalog, CaseInsensitiveStringMap options) {
    this.options = options;
    address = options.getOrDefault("address", "");
    if (!address.matches("(\\[[0-9a-fA-F:]+]|[\\w.-]+):\\d{1,5}")) {
      throw new LakegateException(
          "BAD_REQUEST", "set spark.sql.catalog." + catalog + ".address to the server's HOST:PORT");
    }
    channel = Channels.to(address, options);
    resendForMs = options.getLong("resendForSeconds", 120) * 1_000;
  }

  /** How this job appears in history, and to those who conflict with it. */
  public String writerName() {
    String name = options.getOrDefault("writer", SparkSession.active().sparkContext().appName());
    return name.substring(0, Math.min(name.length(), MAX_NAME_LENGTH));
  }

  /** Makes a call that is not safe to repeat. */
  public <R> R once(Function<Call, R> call) {
    return send(call, 0, false);
  }

  /**
   * Repeats a read while the server is away. Until the server has answered once, it fails at once.
   */
  public <R> R ask(Function<Call, R> call) {
    return send(call, hasAnswered ? resendForMs : 0, false);
  }

  /**
   * Sends a write under one request id until the server decides it, or throws {@code
   * OUTCOME_UNKNOWN}.
   */
  public <R> R write(Function<Call, R> call) {
    return send(call, resendForMs, true);
  }

  private <R> R send(Function<Call, R> call, long patienceMs, boolean isWrite) {
    String requestId = UUID.randomUUID().toString();
    Instant now = Instant.now();
    Timestamp firstSentAt =
        Timestamp.newBuilder().setSeconds(now.getEpochSecond()).setNanos(now.getNano()).build();
    boolean isInDoubt = false;
    long waitedMs = 0;
    for (long delayMs = FIRST_DELAY_MS; ; delayMs = Math.min(2 * delayMs, MAX_DELAY_MS)) {
      Failure failure;
      try {
        R reply = call.apply(new Call(authorized(), requestId, isInDoubt ? firstSentAt : null));
        hasAnswered = true;
        return reply;
      } catch (StatusRuntimeException thrown) {
        failure = Failure.of(thrown, address);
      } catch (LakegateException unsent) {
        throw isInDoubt ? unknown(requestId, unsent) : unsent;
      }
      isInDoubt = isWrite && (failure.leavesDoubt() || isInDoubt && !failure.endsDoubt());
      // Chance keeps jobs that failed together from returning together.
      long pauseMs =
          Math.max(
              ThreadLocalRandom.current().nextLong(delayMs / 2, delayMs), failure.retryDelayMs());
      waitedMs += pauseMs;
      if (!failure.isPassing() || waitedMs > patienceMs || !pause(pauseMs)) {
        throw isInDoubt ? unknown(requestId, failure.error()) : failure.error();
      }
      channel.resetConnectBackoff();
    }
  }

  private static LakegateException unknown(String requestId, LakegateException last) {
    return new LakegateException(
        "OUTCOME_UNKNOWN",
        "the request " + requestId + " may have committed: " + last.getMessage());
  }

  private static boolean pause(long delayMs) {
    try {
      Thread.sleep(delayMs);
      return true;
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      return false;
    }
  }

  private Channel authorized() {
    String token = token().strip();
    if (token.isEmpty()) {
      return channel;
    }
    if (!token.matches("[!-~]+")) {
      throw new LakegateException("BAD_REQUEST", "a token is printable ASCII without spaces");
    }
    Metadata headers = new Metadata();
    headers.put(AUTHORIZATION, "Bearer " + token);
    return ClientInterceptors.intercept(
        channel, MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  /** A file is read for each call, so that a token in it can be renewed. */
  private String token() {
    String file = options.get("tokenFile");
    if (file == null) {
      return options.getOrDefault("token", System.getenv().getOrDefault("LAKEGATE_TOKEN", ""));
    }
    try {
      return Files.readString(Path.of(file));
    } catch (IOException error) {
      throw new LakegateException(
          "BAD_FILE", "the tokenFile cannot be read: " + error.getClass().getSimpleName());
    }
  }
}
