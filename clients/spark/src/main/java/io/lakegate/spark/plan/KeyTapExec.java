package io.lakegate.spark.plan;

import static io.lakegate.spark.table.Seqs.list;
import static io.lakegate.spark.table.Seqs.seq;

import io.lakegate.spark.write.JoinKeys;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BasePredicate;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Predicate;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.physical.Partitioning;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.SparkStrategy;
import scala.collection.immutable.IndexedSeq;
import scala.collection.immutable.Seq;

/** Runs a {@link KeyTap}. */
public final class KeyTapExec extends SparkPlan {
  private static final long serialVersionUID = 1L;

  private final Seq<Attribute> keys;
  private final Expression canMatch;
  private final transient JoinKeys found;
  private final SparkPlan child;

  /** Plans it. */
  public static final class Strategy extends SparkStrategy {
    @Override
    public Seq<SparkPlan> apply(LogicalPlan plan) {
      return seq(
          plan instanceof KeyTap tap ? List.of(tap.executing(planLater(tap.child()))) : List.of());
    }
  }

  public KeyTapExec(Seq<Attribute> keys, Expression canMatch, JoinKeys found, SparkPlan child) {
    this.keys = keys;
    this.canMatch = canMatch;
    this.found = found;
    this.child = child;
  }

  @Override
  public RDD<InternalRow> doExecute() {
    RDD<InternalRow> input = child.execute();
    JoinKeys.Run run = found.start(sparkContext(), input.getNumPartitions());
    Seq<Attribute> columns = child.output();
    Seq<Expression> values = seq(List.copyOf(list(keys)));
    Expression test = canMatch;
    return input
        .toJavaRDD()
        .<InternalRow>mapPartitionsWithIndex(
            (partition, rows) ->
                new Tapped(
                    rows,
                    Predicate.create(test, columns),
                    UnsafeProjection.create(values, columns),
                    new JoinKeys.Collector(run, partition)),
            true)
        .rdd()
        .retag(InternalRow.class);
  }

  private record Tapped(
      Iterator<InternalRow> rows,
      BasePredicate canMatch,
      UnsafeProjection keyOf,
      JoinKeys.Collector collector)
      implements Iterator<InternalRow> {
    @Override
    public boolean hasNext() {
      boolean hasNext = rows.hasNext();
      try {
        if (!hasNext) {
          collector.finish();
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      return hasNext;
    }

    @Override
    public InternalRow next() {
      InternalRow row = rows.next();
      try {
        if (canMatch.eval(row)) {
          collector.add(keyOf.apply(row));
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      return row;
    }
  }

  @Override
  public Seq<SparkPlan> children() {
    return seq(List.of(child));
  }

  @Override
  public Seq<Attribute> output() {
    return child.output();
  }

  @Override
  public Partitioning outputPartitioning() {
    return child.outputPartitioning();
  }

  @Override
  public Seq<SortOrder> outputOrdering() {
    return child.outputOrdering();
  }

  @Override
  public SparkPlan withNewChildrenInternal(IndexedSeq<SparkPlan> newChildren) {
    return new KeyTapExec(keys, canMatch, found, newChildren.apply(0));
  }

  @Override
  public int productArity() {
    return 4;
  }

  @Override
  public Object productElement(int index) {
    return new Object[] {keys, canMatch, found, child}[index];
  }

  @Override
  public boolean canEqual(Object other) {
    return other instanceof KeyTapExec;
  }
}
