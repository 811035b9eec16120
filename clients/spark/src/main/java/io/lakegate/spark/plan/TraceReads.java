package io.lakegate.spark.plan;

import static io.lakegate.spark.table.Seqs.list;
import static io.lakegate.spark.table.Seqs.seq;

import io.lakegate.spark.read.WholeFiles;
import io.lakegate.spark.table.Condition;
import io.lakegate.spark.write.JoinKeys;
import io.lakegate.spark.write.Transaction;
import io.lakegate.spark.write.Transaction.Read;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.optimizer.ColumnPruning;
import org.apache.spark.sql.catalyst.optimizer.RewritePredicateSubquery;
import org.apache.spark.sql.catalyst.plans.ExistenceJoin;
import org.apache.spark.sql.catalyst.plans.InnerLike;
import org.apache.spark.sql.catalyst.plans.JoinType;
import org.apache.spark.sql.catalyst.plans.LeftAnti$;
import org.apache.spark.sql.catalyst.plans.LeftOuter$;
import org.apache.spark.sql.catalyst.plans.LeftSemi$;
import org.apache.spark.sql.catalyst.plans.RightOuter$;
import org.apache.spark.sql.catalyst.plans.logical.Join;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeRows;
import org.apache.spark.sql.catalyst.plans.logical.OverwriteByExpression;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.plans.logical.UnionLoop;
import org.apache.spark.sql.catalyst.plans.logical.WriteDelta;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.connector.write.RowLevelOperation.Command;

/**
 * Works out a write's read set from its optimized plan. Every scan of the table reads the rows that
 * pass the filters above it. Below a join that ignores the rows which match nothing, it reads only
 * those that have the other side's keys.
 */
public final class TraceReads extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan given) {
    Transaction transaction = Writes.transactionOf(Writes.targetOf(given));
    if (transaction == null) {
      // Spark runs a multi-insert as a union of writes.
      return given instanceof Union ? given.mapChildren(this::apply) : given;
    }
    LogicalPlan plan = given;
    if (!given.subqueriesAll().isEmpty()) {
      // Spark makes joins of IN and EXISTS later on, where no rule can be put.
      plan = ColumnPruning.apply(RewritePredicateSubquery.apply(given));
    }
    List<Read> reads = new ArrayList<>();
    list(plan.subqueriesAll())
        .forEach(subquery -> new Walk(transaction, reads, false).visit(subquery, null));
    // A recursive query runs its joins many times, and each run would have to be accounted for.
    boolean mayTap = !plan.exists(each -> each instanceof UnionLoop);
    LogicalPlan tapped = new Walk(transaction, reads, mayTap).visit(plan, null);

    Condition overwritten =
        plan instanceof OverwriteByExpression overwrite
            ? Condition.of(List.of(overwrite.deleteExpr()), transaction.layout())
            : Condition.TRUE;
    Access deleted =
        plan instanceof WriteDelta write && write.operation().command() == Command.DELETE
            ? Access.of(write.query(), transaction)
            : null;
    WholeFiles dropped =
        deleted != null && deleted.where().isExact() ? new WholeFiles(deleted.where()) : null;
    transaction.setTrace(new Transaction.Trace(reads, overwritten, dropped));
    return tapped;
  }

  private record Walk(Transaction transaction, List<Read> reads, boolean mayTap) {
    /** {@code merge} is the MERGE that takes the plan's rows as they are, or null. */
    LogicalPlan visit(LogicalPlan plan, MergeRows merge) {
      Access access = Access.of(plan, transaction);
      if (access != null) {
        reads.add(new Read(access.where(), null));
        return plan;
      }
      if (mayTap && plan instanceof Join join && join.condition().isDefined()) {
        LogicalPlan tapped = tap(join, true, merge);
        // Only one side may rest on the other's keys, or a new pair of matching rows would be on
        // neither.
        tapped = tapped == null ? tap(join, false, null) : tapped;
        if (tapped != null) {
          return tapped;
        }
      }
      MergeRows above =
          plan instanceof MergeRows rows ? rows : plan instanceof Project ? merge : null;
      return plan.mapChildren(child -> visit(child, above));
    }

    /**
     * The join with a tap on the side that is not the table's. Null if its keys would not tell what
     * it read.
     */
    private LogicalPlan tap(Join join, boolean isTableLeft, MergeRows merge) {
      Access table = Access.of(isTableLeft ? join.left() : join.right(), transaction);
      LogicalPlan other = isTableLeft ? join.right() : join.left();
      boolean ignoresUnmatched = ignoresUnmatched(join.joinType(), isTableLeft);
      // Spark may have done away with the MERGE's own join, and left one of its source's in that
      // place.
      if (table == null || !ignoresUnmatched && (merge == null || !table.isChanged())) {
        return null;
      }
      List<JoinKey> keys = JoinKey.in(join.condition().get(), table, other);
      if (keys.isEmpty()) {
        return null;
      }
      if (!ignoresUnmatched) {
        for (MergeRows.Instruction clause : list(merge.notMatchedBySourceInstructions())) {
          reads.add(new Read(table.where(clause.condition()), null));
        }
      }
      JoinKeys found = new JoinKeys(transaction, keys.stream().map(JoinKey::column).toList());
      reads.add(new Read(table.where(), found));
      LogicalPlan source = KeyTap.over(visit(other, null), keys, found);
      return join.withNewChildren(
          seq(isTableLeft ? List.of(join.left(), source) : List.of(source, join.right())));
    }

    private static boolean ignoresUnmatched(JoinType type, boolean isLeft) {
      if (type instanceof InnerLike || type == LeftSemi$.MODULE$) {
        return true;
      }
      return isLeft
          ? type == RightOuter$.MODULE$
          : type == LeftOuter$.MODULE$
              || type == LeftAnti$.MODULE$
              || type instanceof ExistenceJoin;
    }
  }
}
