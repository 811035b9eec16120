package io.lakegate.spark.catalog;

import io.lakegate.spark.read.TableScanBuilder;
import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.write.TableWriteBuilder;
import io.lakegate.spark.write.Transaction;
import lakegate.v1.Commit.RowOperation;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsDelta;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** An UPDATE, DELETE or MERGE, which Spark turns into deleted positions and new rows. */
public record RowStatement(Command command, Transaction transaction) implements SupportsDelta {
  @Override
  public NamedReference[] rowId() {
    FileLayout layout = transaction.layout();
    return new NamedReference[] {
      Expressions.column(layout.fileColumn()), Expressions.column(layout.positionColumn())
    };
  }

  @Override
  public NamedReference[] requiredMetadataAttributes() {
    FileLayout layout = transaction.layout();
    boolean keepsRowIds = layout.rowId() != null && command != Command.DELETE;
    return keepsRowIds
        ? new NamedReference[] {Expressions.column(layout.rowIdColumn())}
        : new NamedReference[0];
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return new TableScanBuilder(transaction.base(), options, transaction.trace().wholeFiles());
  }

  @Override
  public DeltaWriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new TableWriteBuilder(
        transaction, info, RowOperation.valueOf("ROW_OPERATION_" + command), null);
  }

  @Override
  public String toString() {
    return command + " " + transaction.target().name();
  }
}
