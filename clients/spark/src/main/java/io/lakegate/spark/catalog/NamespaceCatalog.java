package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.client.Server;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import lakegate.v1.Namespace.AlterNamespaceRequest;
import lakegate.v1.Namespace.CreateNamespaceRequest;
import lakegate.v1.Namespace.DropNamespaceRequest;
import lakegate.v1.Namespace.GetNamespaceRequest;
import lakegate.v1.Namespace.ListNamespacesRequest;
import lakegate.v1.TableOuterClass.ListTablesRequest;
import lakegate.v1.TableOuterClass.ListTablesResponse;
import org.apache.spark.sql.catalyst.analysis.NamespaceAlreadyExistsException;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NonEmptyNamespaceException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** The half of the catalog that deals with names. */
public abstract class NamespaceCatalog implements SupportsNamespaces, TableCatalog {
  private String name;
  private Server server;

  @Override
  public void initialize(String catalog, CaseInsensitiveStringMap options) {
    name = catalog;
    server = new Server(catalog, options);
  }

  @Override
  public String name() {
    return name;
  }

  protected Server server() {
    return server;
  }

  protected static String nameOf(Identifier table) {
    String[] parts = Arrays.copyOf(table.namespace(), table.namespace().length + 1);
    parts[parts.length - 1] = table.name();
    return nameOf(parts);
  }

  private static String nameOf(String[] parts) {
    if (Arrays.stream(parts).anyMatch(part -> part.contains("."))) {
      throw new LakegateException(
          "BAD_REQUEST", "a part of the name " + Arrays.toString(parts) + " holds a dot");
    }
    return String.join(".", parts);
  }

  private static <R> R in(String[] namespace, Supplier<R> call) throws NoSuchNamespaceException {
    try {
      return call.get();
    } catch (LakegateException error) {
      if (error.is("NAMESPACE_NOT_FOUND")) {
        throw new NoSuchNamespaceException(namespace);
      }
      throw error;
    }
  }

  @Override
  public Identifier[] listTables(String[] namespace) throws NoSuchNamespaceException {
    List<Identifier> found = new ArrayList<>();
    ListTablesRequest.Builder request =
        ListTablesRequest.newBuilder().setNamespace(nameOf(namespace));
    for (boolean hasMore = namespace.length > 0;
        hasMore;
        hasMore = !request.getPageToken().isEmpty()) {
      ListTablesResponse page = server.ask(call -> call.tables().listTables(request.build()));
      page.getTablesList()
          .forEach(
              table ->
                  found.add(Identifier.of(namespace, table.getName().replaceFirst(".*\\.", ""))));
      request.setPageToken(page.getNextPageToken());
    }
    if (found.isEmpty() && namespace.length > 0) {
      loadNamespaceMetadata(namespace);
    }
    return found.toArray(Identifier[]::new);
  }

  @Override
  public String[][] listNamespaces() throws NoSuchNamespaceException {
    return listNamespaces(new String[0]);
  }

  @Override
  public String[][] listNamespaces(String[] parent) throws NoSuchNamespaceException {
    ListNamespacesRequest request =
        ListNamespacesRequest.newBuilder().setParent(nameOf(parent)).build();
    List<String> names =
        in(parent, () -> server.ask(call -> call.namespaces().listNamespaces(request)))
            .getNamespacesList();
    return names.stream().map(each -> each.split("\\.")).toArray(String[][]::new);
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(String[] namespace)
      throws NoSuchNamespaceException {
    GetNamespaceRequest request =
        GetNamespaceRequest.newBuilder().setNamespace(nameOf(namespace)).build();
    return namespace.length == 0
        ? Map.of()
        : in(namespace, () -> server.ask(call -> call.namespaces().getNamespace(request)))
            .getPropertiesMap();
  }

  @Override
  public void createNamespace(String[] namespace, Map<String, String> properties)
      throws NamespaceAlreadyExistsException {
    assertHasNoLocation(properties);
    CreateNamespaceRequest request =
        CreateNamespaceRequest.newBuilder()
            .setNamespace(nameOf(namespace))
            .putAllProperties(properties)
            .build();
    try {
      server.once(call -> call.namespaces().createNamespace(request));
    } catch (LakegateException error) {
      if (error.is("ALREADY_EXISTS")) {
        throw new NamespaceAlreadyExistsException(namespace);
      }
      throw error;
    }
  }

  @Override
  public void alterNamespace(String[] namespace, NamespaceChange... changes)
      throws NoSuchNamespaceException {
    AlterNamespaceRequest.Builder request =
        AlterNamespaceRequest.newBuilder().setNamespace(nameOf(namespace));
    for (NamespaceChange change : changes) {
      if (change instanceof NamespaceChange.SetProperty set) {
        request.putSet(set.property(), set.value());
      } else {
        request.addUnset(((NamespaceChange.RemoveProperty) change).property());
      }
    }
    assertHasNoLocation(request.getSetMap());
    in(namespace, () -> server.ask(call -> call.namespaces().alterNamespace(request.build())));
  }

  private static void assertHasNoLocation(Map<String, String> properties) {
    if (properties.containsKey(SupportsNamespaces.PROP_LOCATION)) {
      throw LakegateException.unsupported(
          "LOCATION", "cannot be given for a namespace; give it for each table");
    }
  }

  @Override
  public boolean dropNamespace(String[] namespace, boolean cascade)
      throws NoSuchNamespaceException, NonEmptyNamespaceException {
    if (cascade) {
      Identifier[] tables = listTables(namespace);
      for (String[] child : listNamespaces(namespace)) {
        dropNamespace(child, true);
      }
      Arrays.stream(tables).forEach(this::dropTable);
    }
    DropNamespaceRequest request =
        DropNamespaceRequest.newBuilder().setNamespace(nameOf(namespace)).build();
    try {
      server.once(call -> call.namespaces().dropNamespace(request));
    } catch (LakegateException error) {
      if (error.is("NAMESPACE_NOT_EMPTY")) {
        throw new NonEmptyNamespaceException(namespace);
      } else if (!error.is("NAMESPACE_NOT_FOUND")) {
        throw error;
      }
      // One that was never created ends with its last table.
      return cascade;
    }
    return true;
  }
}
