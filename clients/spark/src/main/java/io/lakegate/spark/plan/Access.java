package io.lakegate.spark.plan;

import static io.lakegate.spark.table.Seqs.list;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.Condition;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.write.Transaction;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.plans.logical.Filter;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeRows;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.connector.write.RowLevelOperationTable;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2ScanRelation;
import scala.PartialFunction;

/**
 * A scan of the transaction's table, with the filters and projections above it that take one row at
 * a time.
 */
final class Access {
  private final Map<ExprId, TableField> columns = new HashMap<>();
  private final Map<ExprId, Expression> aliases = new HashMap<>();
  private final List<Expression> filters = new ArrayList<>();

  private final boolean isChanged;

  private Access(boolean isChanged) {
    this.isChanged = isChanged;
  }

  /** Null if the plan is anything else. */
  static Access of(LogicalPlan plan, Transaction transaction) {
    if (plan instanceof Filter filter && filter.condition().deterministic()) {
      Access access = of(filter.child(), transaction);
      if (access != null) {
        access.filters.add(access.overColumns(filter.condition()));
      }
      return access;
    }
    if (plan instanceof Project project
        && list(project.projectList()).stream().allMatch(Access::isOfOneRow)) {
      Access access = of(project.child(), transaction);
      for (NamedExpression each :
          access == null ? List.<NamedExpression>of() : list(project.projectList())) {
        if (each instanceof Alias alias) {
          access.aliases.put(alias.exprId(), access.overColumns(alias.child()));
        }
      }
      return access;
    }
    LogicalPlan leaf = plan instanceof DataSourceV2ScanRelation scan ? scan.relation() : plan;
    return leaf instanceof DataSourceV2Relation relation
        ? ofScan(relation, list(plan.output()), transaction)
        : null;
  }

  /**
   * A MERGE numbers its target's rows only to tell them apart. Any other such number depends on the
   * rows before.
   */
  private static boolean isOfOneRow(NamedExpression expression) {
    return ((Expression) expression).deterministic()
        || expression.name().equals(MergeRows.ROW_ID());
  }

  private static Access ofScan(
      DataSourceV2Relation relation, List<Attribute> output, Transaction transaction) {
    if (Writes.transactionOf(relation.table()) != transaction) {
      if (Writes.isTargetOf(transaction, relation.table())) {
        throw new LakegateException(
            "BAD_REQUEST",
            "the statement scans " + relation.name() + " at another version than it writes");
      }
      return null;
    }
    Access access = new Access(relation.table() instanceof RowLevelOperationTable);
    for (Attribute attribute : output) {
      TableField.named(transaction.base().layout().columns(), attribute.name())
          .ifPresent(column -> access.columns.put(attribute.exprId(), column));
    }
    return access;
  }

  /** Whether these are the rows that an UPDATE, DELETE or MERGE changes. */
  boolean isChanged() {
    return isChanged;
  }

  /** An expression over the plan's output, as one over the scan's. */
  Expression overColumns(Expression expression) {
    return expression.transformUp(
        PartialFunction.fromFunction(
            each ->
                each instanceof Attribute attribute
                    ? aliases.getOrDefault(attribute.exprId(), each)
                    : each));
  }

  /** Null for anything but one of the scan's columns. */
  TableField columnOf(Expression expression) {
    return expression instanceof Attribute attribute ? columns.get(attribute.exprId()) : null;
  }

  /**
   * The rows that it lets through, and for which the expressions over its output are true as well.
   */
  Condition where(Expression... more) {
    List<Expression> all = new ArrayList<>(filters);
    for (Expression each : more) {
      all.add(overColumns(each));
    }
    return Condition.of(all, this::columnOf);
  }
}
