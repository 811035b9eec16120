package io.lakegate.spark.plan;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.catalog.LakegateTable;
import io.lakegate.spark.catalog.StagedTables;
import io.lakegate.spark.write.Transaction;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.TableOutputResolver;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.parser.ParseException;
import org.apache.spark.sql.catalyst.plans.logical.Filter;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.OverwriteByExpression;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.execution.streaming.sources.WriteToMicroBatchDataSource;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import scala.Option;
import scala.PartialFunction;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Gives each write its transaction, and makes every mention of its table read that transaction's
 * version. Views and DataFrames have loaded the table for themselves, perhaps long ago.
 */
public final class BeginTransactions extends Rule<LogicalPlan> {
  private final SparkSession session;

  public BeginTransactions(SparkSession session) {
    this.session = session;
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    return plan.resolveOperatorsUp(PartialFunction.fromFunction(this::begin));
  }

  private LogicalPlan begin(LogicalPlan given) {
    Table target = Writes.targetOf(given);
    LogicalPlan plan = given;
    if (target instanceof LakegateTable table && table.transaction() == null) {
      if (given instanceof WriteToMicroBatchDataSource batch) {
        plan = beginBatch(batch, table);
      } else if (given.resolved()) {
        plan = beginStatement((V2WriteCommand) given, table);
      }
    }
    Transaction transaction = Writes.transactionOf(Writes.targetOf(plan));
    if (transaction == null) {
      return plan;
    }
    return plan.transformUpWithSubqueries(
        PartialFunction.fromFunction(each -> pinned(each, transaction)));
  }

  private static LogicalPlan pinned(LogicalPlan plan, Transaction transaction) {
    if (plan instanceof DataSourceV2Relation relation
        && Writes.isTargetOf(transaction, relation.table())) {
      return withTable(
          relation, ((LakegateTable) relation.table()).within(transaction, transaction.base()));
    }
    return plan;
  }

  private LogicalPlan beginStatement(V2WriteCommand write, LakegateTable table) {
    DataSourceV2Relation relation = (DataSourceV2Relation) write.table();
    V2WriteCommand begun =
        write.withNewTable(withTable(relation, table.within(table.begin(true), table.snapshot())));
    if (!(begun instanceof OverwriteByExpression overwrite)) {
      return (LogicalPlan) begun;
    }
    var options =
        new CaseInsensitiveStringMap(CollectionConverters.asJava(overwrite.writeOptions()));
    if (table instanceof StagedTables.Replaced replaced) {
      replaced.assertIsClear(options);
    }
    if (!options.containsKey("replaceWhere")) {
      return overwrite;
    } else if (!overwrite.deleteExpr().equals(Literal.TrueLiteral())) {
      throw new LakegateException(
          "BAD_REQUEST", "the overwrite has a condition besides replaceWhere");
    }
    return overwrite.copy(
        overwrite.table(),
        resolve(options.get("replaceWhere"), relation),
        overwrite.query(),
        overwrite.writeOptions(),
        overwrite.isByName(),
        overwrite.write(),
        overwrite.analyzedQuery());
  }

  private Expression resolve(String condition, LogicalPlan relation) {
    try {
      Filter filter =
          new Filter(session.sessionState().sqlParser().parseExpression(condition), relation);
      LogicalPlan analyzed = session.sessionState().analyzer().execute(filter);
      session.sessionState().analyzer().checkAnalysis(analyzed);
      return ((Filter) analyzed).condition();
    } catch (ParseException error) {
      throw new LakegateException("BAD_EXPRESSION", "replaceWhere: " + error.getMessage());
    }
  }

  /** Spark does not match a stream's columns to its table's, as it does a statement's. */
  private LogicalPlan beginBatch(WriteToMicroBatchDataSource batch, LakegateTable table) {
    LakegateTable begun = table.within(table.begin(false), table.snapshot());
    DataSourceV2Relation relation =
        DataSourceV2Relation.create(table, Option.empty(), Option.empty());
    LogicalPlan query =
        TableOutputResolver.resolveOutputColumns(
            table.name(), ((LogicalPlan) relation).output(), batch.query(), true, conf(), true);
    return batch.copy(
        batch.relation(),
        begun,
        query,
        batch.queryId(),
        batch.writeOptions(),
        batch.outputMode(),
        batch.batchId());
  }

  private static DataSourceV2Relation withTable(DataSourceV2Relation relation, Table table) {
    DataSourceV2Relation copy =
        relation.copy(
            table,
            relation.output(),
            relation.catalog(),
            relation.identifier(),
            relation.options(),
            relation.timeTravelSpec());
    copy.copyTagsFrom(relation);
    return copy;
  }
}
