import io.unitycatalog.server.UnityCatalogServer;
import io.unitycatalog.server.security.AdminTokenCommand;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;

/**
 * The Unity Catalog server behind a Unix socket. It binds every interface, so it is to run in a network namespace of
 * its own. Its settings are in etc/conf. When it is ready, it prints its administrator's token.
 */
public final class UnityServer {
  private static final int PORT = 8080;

  public static void main(String[] args) throws Exception {
    UnityCatalogServer.builder().port(PORT).build().start();
    var door = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(UnixDomainSocketAddress.of(args[0]));
    AdminTokenCommand.main(new String[0]);
    while (true) {
      var outside = door.accept();
      var inside = SocketChannel.open(new InetSocketAddress("127.0.0.1", PORT));
      new Thread(() -> copy(outside, inside)).start();
      new Thread(() -> copy(inside, outside)).start();
    }
  }

  private static void copy(SocketChannel from, SocketChannel to) {
    try (from; to) {
      for (var bytes = ByteBuffer.allocate(65536); from.read(bytes) >= 0; bytes.clear()) to.write(bytes.flip());
    } catch (IOException closed) {
      // The other direction has ended.
    }
  }
}
