package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.Snapshot;
import io.lakegate.spark.write.TableWriteBuilder;
import io.lakegate.spark.write.Transaction;
import lakegate.v1.TableOuterClass.DropTableRequest;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * The tables of CREATE and REPLACE with a query. Spark's own way to replace one would drop it
 * before reading it.
 */
public final class StagedTables {
  private StagedTables() {}

  /** A new table, which exists and is empty while its query runs. */
  public static final class Created extends LakegateTable implements StagedTable {
    private final boolean ownsFolder;

    public Created(String catalog, Snapshot snapshot, Definition definition) {
      super(catalog, snapshot, false);
      ownsFolder = definition.location().isEmpty();
    }

    @Override
    public void commitStagedChanges() {
      // Its write has committed.
    }

    /** It stays if anyone has written to it, which a write of unknown outcome may have. */
    @Override
    public void abortStagedChanges() {
      Snapshot made = snapshot();
      if (made.newest().version() == made.version()) {
        DropTableRequest request =
            DropTableRequest.newBuilder()
                .setTable(made.name())
                .setTableId(id())
                .setPurge(ownsFolder)
                .build();
        made.server().once(call -> call.tables().dropTable(request));
      }
    }
  }

  /** A table whose rows are overwritten. */
  public static final class Replaced extends LakegateTable implements StagedTable {
    private boolean isWritten;

    public Replaced(String catalog, Snapshot snapshot, Definition definition) {
      super(catalog, snapshot, false);
      definition.assertReplaces(this);
    }

    @Override
    public Transaction begin(boolean isFresh) {
      isWritten = true;
      return super.begin(isFresh);
    }

    /** In such a session, Delta's connector replaces only some partitions, and Iceberg's all. */
    public void assertIsClear(CaseInsensitiveStringMap options) {
      boolean isDynamic =
          SQLConf.get()
              .getConfString(SQLConf.PARTITION_OVERWRITE_MODE().key())
              .equalsIgnoreCase("dynamic");
      boolean isStated =
          TableWriteBuilder.overwriteModeIn(options) != null || options.containsKey("replaceWhere");
      if (isDynamic && !isStated && partitioning().length > 0) {
        throw new LakegateException(
            "BAD_REQUEST",
            "partitionOverwriteMode is dynamic, so replacing "
                + name()
                + " could mean some partitions or all;"
                + " give it as an option of the writer, or use INSERT OVERWRITE");
      }
    }

    @Override
    public void commitStagedChanges() {
      if (!isWritten) {
        truncateTable();
      }
    }

    @Override
    public void abortStagedChanges() {
      // Nothing has changed.
    }
  }
}
