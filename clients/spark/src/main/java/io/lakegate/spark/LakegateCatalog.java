package io.lakegate.spark;

import com.google.protobuf.Timestamp;
import io.lakegate.spark.catalog.Alterations;
import io.lakegate.spark.catalog.Definition;
import io.lakegate.spark.catalog.LakegateTable;
import io.lakegate.spark.catalog.Names;
import io.lakegate.spark.catalog.NamespaceCatalog;
import io.lakegate.spark.catalog.StagedTables;
import io.lakegate.spark.table.PartitionFunction;
import io.lakegate.spark.table.Snapshot;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.UnaryOperator;
import lakegate.v1.TableOuterClass.DropTableRequest;
import lakegate.v1.TableOuterClass.GetTableRequest;
import lakegate.v1.TableOuterClass.RenameTableRequest;
import org.apache.spark.sql.catalyst.analysis.NoSuchFunctionException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.TableAlreadyExistsException;
import org.apache.spark.sql.connector.catalog.FunctionCatalog;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.StagingTableCatalog;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCatalogCapability;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.catalog.TableInfo;
import org.apache.spark.sql.connector.catalog.functions.UnboundFunction;

/** For {@code spark.sql.catalog.NAME}: the Delta and Iceberg tables of one Lakegate server. */
public final class LakegateCatalog extends NamespaceCatalog
    implements StagingTableCatalog, FunctionCatalog {
  private static final int MICROS = 1_000_000;

  /** Spark fills in a column's default only for a catalog that has the first. */
  @Override
  public Set<TableCatalogCapability> capabilities() {
    return Set.of(
        TableCatalogCapability.SUPPORT_COLUMN_DEFAULT_VALUE,
        TableCatalogCapability.SUPPORT_TABLE_CONSTRAINT);
  }

  @Override
  public Table loadTable(Identifier table) throws NoSuchTableException {
    return new LakegateTable(name(), load(table, request -> request), false);
  }

  @Override
  public Table loadTable(Identifier table, String version) throws NoSuchTableException {
    return new LakegateTable(name(), load(table, request -> request.setVersionName(version)), true);
  }

  @Override
  public Table loadTable(Identifier table, long micros) throws NoSuchTableException {
    Timestamp.Builder time =
        Timestamp.newBuilder()
            .setSeconds(Math.floorDiv(micros, MICROS))
            .setNanos(Math.floorMod(micros, MICROS) * 1_000);
    return new LakegateTable(name(), load(table, request -> request.setTimestamp(time)), true);
  }

  private Snapshot load(Identifier table, UnaryOperator<GetTableRequest.Builder> when)
      throws NoSuchTableException {
    Snapshot found =
        Names.isPossible(table)
            ? find(Names.asWritten(table), when)
                .or(() -> find(names().of(table), when))
                .orElse(null)
            : null;
    if (found == null) {
      throw new NoSuchTableException(table);
    }
    return found;
  }

  private Optional<Snapshot> find(String table, UnaryOperator<GetTableRequest.Builder> when) {
    try {
      return Optional.of(
          Snapshot.load(server(), when.apply(GetTableRequest.newBuilder().setTable(table))));
    } catch (LakegateException error) {
      if (error.is("TABLE_NOT_FOUND")) {
        return Optional.empty();
      }
      throw error;
    }
  }

  @Override
  public Table createTable(Identifier table, TableInfo info) throws TableAlreadyExistsException {
    return new LakegateTable(name(), create(table, new Definition(info)), false);
  }

  private Snapshot create(Identifier table, Definition definition)
      throws TableAlreadyExistsException {
    try {
      return definition.create(server(), names().of(table));
    } catch (LakegateException error) {
      if (error.is("ALREADY_EXISTS") && error.metadata().containsKey("table")) {
        throw new TableAlreadyExistsException(table);
      }
      throw error;
    }
  }

  @Override
  public StagedTable stageCreate(Identifier table, TableInfo info)
      throws TableAlreadyExistsException {
    Definition definition = new Definition(info);
    return new StagedTables.Created(name(), create(table, definition), definition);
  }

  @Override
  public StagedTable stageReplace(Identifier table, TableInfo info) throws NoSuchTableException {
    return new StagedTables.Replaced(name(), load(table, request -> request), new Definition(info));
  }

  @Override
  public StagedTable stageCreateOrReplace(Identifier table, TableInfo info) {
    try {
      return tableExists(table) ? stageReplace(table, info) : stageCreate(table, info);
    } catch (NoSuchTableException | TableAlreadyExistsException raced) {
      throw new LakegateException(
          "CONCURRENT_TRANSACTION", table + " was created or dropped meanwhile");
    }
  }

  @Override
  public Table alterTable(Identifier table, TableChange... changes) throws NoSuchTableException {
    Alterations.apply(load(table, request -> request), List.of(changes));
    return loadTable(table);
  }

  /** The files stay. */
  @Override
  public boolean dropTable(Identifier table) {
    return drop(table, false);
  }

  @Override
  public boolean purgeTable(Identifier table) {
    return drop(table, true);
  }

  private boolean drop(Identifier table, boolean purge) {
    if (!Names.isPossible(table)) {
      return false;
    }
    DropTableRequest request =
        DropTableRequest.newBuilder().setTable(names().of(table)).setPurge(purge).build();
    try {
      server().once(call -> call.tables().dropTable(request));
      return true;
    } catch (LakegateException error) {
      if (error.is("TABLE_NOT_FOUND")) {
        return false;
      }
      throw error;
    }
  }

  @Override
  public void renameTable(Identifier from, Identifier to)
      throws NoSuchTableException, TableAlreadyExistsException {
    // Spark passes the new name as it was written, with the catalog's own if that was in it.
    String[] namespace = to.namespace();
    boolean hasCatalog = namespace.length > 1 && namespace[0].equals(name());
    String newName =
        names()
            .of(
                hasCatalog
                    ? Identifier.of(Arrays.copyOfRange(namespace, 1, namespace.length), to.name())
                    : to);
    RenameTableRequest request =
        RenameTableRequest.newBuilder().setTable(names().of(from)).setNewName(newName).build();
    try {
      server().once(call -> call.tables().renameTable(request));
    } catch (LakegateException error) {
      if (error.is("TABLE_NOT_FOUND")) {
        throw new NoSuchTableException(from);
      } else if (error.is("ALREADY_EXISTS")) {
        throw new TableAlreadyExistsException(to);
      }
      throw error;
    }
  }

  @Override
  public Identifier[] listFunctions(String[] namespace) {
    return new Identifier[0];
  }

  @Override
  public UnboundFunction loadFunction(Identifier function) throws NoSuchFunctionException {
    return PartitionFunction.named(function.name())
        .orElseThrow(() -> new NoSuchFunctionException(function));
  }
}
