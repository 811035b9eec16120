package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.client.Server;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import lakegate.v1.Namespace.AlterNamespaceRequest;
import lakegate.v1.Namespace.CreateNamespaceRequest;
import lakegate.v1.Namespace.DropNamespaceRequest;
import lakegate.v1.Namespace.GetNamespaceRequest;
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

  protected Names names() {
    return new Names(server);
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
    List<String> found = names().tablesIn(names().of(namespace));
    if (found.isEmpty()) {
      loadNamespaceMetadata(namespace);
    }
    return found.stream()
        .map(table -> Identifier.of(namespace, table.replaceFirst(".*\\.", "")))
        .toArray(Identifier[]::new);
  }

  @Override
  public String[][] listNamespaces() throws NoSuchNamespaceException {
    return listNamespaces(new String[0]);
  }

  @Override
  public String[][] listNamespaces(String[] parent) throws NoSuchNamespaceException {
    return in(parent, () -> names().namespacesIn(names().of(parent))).stream()
        .map(each -> each.split("\\."))
        .toArray(String[][]::new);
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(String[] namespace)
      throws NoSuchNamespaceException {
    GetNamespaceRequest request =
        GetNamespaceRequest.newBuilder().setNamespace(names().of(namespace)).build();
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
            .setNamespace(names().of(namespace))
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
        AlterNamespaceRequest.newBuilder().setNamespace(names().of(namespace));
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
        DropNamespaceRequest.newBuilder().setNamespace(names().of(namespace)).build();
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
