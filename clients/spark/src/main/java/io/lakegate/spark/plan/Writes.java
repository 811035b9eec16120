package io.lakegate.spark.plan;

import io.lakegate.spark.catalog.LakegateTable;
import io.lakegate.spark.catalog.RowStatement;
import io.lakegate.spark.write.Transaction;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.write.RowLevelOperationTable;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.execution.streaming.sources.WriteToMicroBatchDataSource;

/** Recognizes Lakegate's tables in Spark's plans. */
final class Writes {
  private Writes() {}

  /** The table that the plan's root writes, or null. */
  static Table targetOf(LogicalPlan plan) {
    if (plan instanceof V2WriteCommand write
        && write.table() instanceof DataSourceV2Relation relation) {
      return relation.table();
    }
    return plan instanceof WriteToMicroBatchDataSource batch ? batch.table() : null;
  }

  /** The statement that the table is a part of, or null. */
  static Transaction transactionOf(Table table) {
    if (table instanceof RowLevelOperationTable rows
        && rows.operation() instanceof RowStatement statement) {
      return statement.transaction();
    }
    return table instanceof LakegateTable own ? own.transaction() : null;
  }

  /**
   * Whether it stands for the present rows of the transaction's table. An earlier version never
   * changes.
   */
  static boolean isTargetOf(Transaction transaction, Table table) {
    return table instanceof LakegateTable own
        && !own.isPast()
        && own.snapshot().isSameTable(transaction.target());
  }
}
