package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.client.Server;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Pattern;
import lakegate.v1.Namespace.ListNamespacesRequest;
import lakegate.v1.TableOuterClass.ListTablesRequest;
import lakegate.v1.TableOuterClass.ListTablesResponse;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.internal.SQLConf;

/** Finds the server's spelling of a name. Case counts there, and by default not in Spark. */
public record Names(Server server) {
  private static final Pattern PART = Pattern.compile("[\\p{L}\\p{N}][\\p{L}\\p{N}_-]*");

  /**
   * Spark also asks a catalog for what turns out to be a path, as in {@code parquet.`/staging`}.
   */
  public static boolean isPossible(Identifier table) {
    return table.namespace().length > 0
        && Arrays.stream(table.namespace()).allMatch(PART.asMatchPredicate())
        && PART.matcher(table.name()).matches();
  }

  public static String asWritten(Identifier table) {
    return Arrays.stream(table.namespace()).reduce("", Names::child) + "." + table.name();
  }

  /** As much of it as exists is spelled as it is stored. */
  public String of(Identifier table) {
    String namespace = of(table.namespace());
    return choose(child(namespace, table.name()), ignoresCase() ? tablesIn(namespace) : List.of());
  }

  String of(String[] namespace) {
    String name = "";
    boolean exists = ignoresCase();
    for (String part : namespace) {
      List<String> stored = exists ? namespacesIn(name) : List.of();
      name = choose(child(name, part), stored);
      exists = stored.contains(name);
    }
    return name;
  }

  private static boolean ignoresCase() {
    return !SQLConf.get().caseSensitiveAnalysis();
  }

  private static String child(String parent, String part) {
    if (part.contains(".")) {
      throw new LakegateException(
          "BAD_REQUEST", part + " holds a dot, which only separates the parts of a name");
    }
    return parent.isEmpty() ? part : parent + "." + part;
  }

  private static String choose(String wanted, List<String> stored) {
    List<String> alike = stored.stream().filter(wanted::equalsIgnoreCase).toList();
    if (alike.size() > 1 && !alike.contains(wanted)) {
      throw new LakegateException("BAD_REQUEST", wanted + " could be any of " + alike);
    }
    return alike.size() == 1 ? alike.get(0) : wanted;
  }

  /** Whole names. */
  List<String> namespacesIn(String parent) {
    ListNamespacesRequest request = ListNamespacesRequest.newBuilder().setParent(parent).build();
    return server.ask(call -> call.namespaces().listNamespaces(request)).getNamespacesList();
  }

  /** Whole names. */
  List<String> tablesIn(String namespace) {
    List<String> found = new ArrayList<>();
    ListTablesRequest.Builder request = ListTablesRequest.newBuilder().setNamespace(namespace);
    for (boolean hasMore = !namespace.isEmpty();
        hasMore;
        hasMore = !request.getPageToken().isEmpty()) {
      ListTablesResponse page = server.ask(call -> call.tables().listTables(request.build()));
      page.getTablesList().forEach(table -> found.add(table.getName()));
      request.setPageToken(page.getNextPageToken());
    }
    return found;
  }
}
