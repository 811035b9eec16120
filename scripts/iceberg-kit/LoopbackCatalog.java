package org.apache.iceberg.rest;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Map;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

/**
 * Runs the catalog and the servlet of the kit's RESTCatalogServer, whose own start method listens on every
 * interface, on a free loopback port. Takes the warehouse, prints the URI, and ends when its input does.
 */
public final class LoopbackCatalog {
  public static void main(String[] arguments) throws Exception {
    var open = RESTCatalogServer.class.getDeclaredMethod("initializeBackendCatalog");
    open.setAccessible(true);
    var settings = Map.of("warehouse", arguments[0], "uri", "jdbc:sqlite:" + arguments[0] + "/catalog.db");
    var backend = (RESTCatalogServer.CatalogContext) open.invoke(new RESTCatalogServer(settings));
    var handler = new ServletContextHandler();
    handler.addServlet(new RESTCatalogServlet(new RESTServerCatalogAdapter(backend)), "/*");
    var server = new Server(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0));
    server.setHandler(handler);
    server.start();
    System.out.println("http://127.0.0.1:" + server.getURI().getPort());
    System.in.readAllBytes();
    System.exit(0);
  }
}
