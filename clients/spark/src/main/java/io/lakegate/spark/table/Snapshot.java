package io.lakegate.spark.table;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.client.Server;
import lakegate.v1.Commit.RowOperation;
import lakegate.v1.LayoutOuterClass.Column;
import lakegate.v1.LayoutOuterClass.Layout;
import lakegate.v1.TableOuterClass.GetTableRequest;
import lakegate.v1.TableOuterClass.GetTableResponse;
import lakegate.v1.TableOuterClass.Table;

/** One version of a table, as the driver holds it. */
public record Snapshot(Server server, Table table, Layout described, FileLayout layout) {
  public static Snapshot load(Server server, GetTableRequest.Builder request) {
    GetTableResponse reply =
        server.ask(call -> call.tables().getTable(request.setWithLayout(true).build()));
    if (!reply.hasLayout()) {
      throw LakegateException.unsupported(
          "Layout", "is unknown to the server, which is older than this plug-in");
    }
    Table table = reply.getTable();
    return new Snapshot(
        server,
        table,
        reply.getLayout(),
        FileLayout.of(table.getLocation(), table.getFormat(), reply.getLayout()));
  }

  public Snapshot newest() {
    return load(server, GetTableRequest.newBuilder().setTable(name()).setTableId(id()));
  }

  public String name() {
    return table.getName();
  }

  public String id() {
    return table.getTableId();
  }

  public long version() {
    return table.getVersion();
  }

  /** A copy of a table has the id of the original. */
  public boolean isSameTable(Snapshot other) {
    return id().equals(other.id()) && table.getLocation().equals(other.table.getLocation());
  }

  /** Refuses, before any work is done, a write that could not commit or would be wrong. */
  public void assertWritable(RowOperation operation) {
    boolean addsRows = operation != RowOperation.ROW_OPERATION_DELETE;
    boolean inserts = addsRows && operation != RowOperation.ROW_OPERATION_UPDATE;
    if (described.hasWriteRefusal()) {
      String refusal = described.getWriteRefusal();
      throw new LakegateException(refusal.substring(0, refusal.indexOf(':')), refusal);
    }
    for (Column column : described.getColumnsList()) {
      if (addsRows && column.hasGeneratedSql()) {
        throw LakegateException.unsupported(
            "generatedColumns", "cannot be filled from Spark, and " + column.getName() + " is one");
      }
      if (inserts && column.getIdentity().getAlways()) {
        throw LakegateException.unsupported(
            "identityColumns", "cannot be filled from Spark, and " + column.getName() + " is one");
      }
    }
  }
}
