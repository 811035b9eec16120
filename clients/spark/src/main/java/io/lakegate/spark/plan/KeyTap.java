package io.lakegate.spark.plan;

import static io.lakegate.spark.table.Seqs.list;
import static io.lakegate.spark.table.Seqs.seq;

import io.lakegate.spark.write.JoinKeys;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.UnaryNode;
import scala.Option;
import scala.collection.immutable.IndexedSeq;
import scala.collection.immutable.Seq;

/**
 * Passes its child's rows on, and notes the keys of those that can match. Spark moves no filter
 * past it.
 */
public final class KeyTap extends LogicalPlan implements UnaryNode {
  private final Seq<Attribute> keys;
  private final Expression canMatch;
  private final JoinKeys found;
  private final LogicalPlan child;

  public KeyTap(Seq<Attribute> keys, Expression canMatch, JoinKeys found, LogicalPlan child) {
    this.keys = keys;
    this.canMatch = canMatch;
    this.found = found;
    this.child = child;
  }

  /** A plan with the rows of {@code source}. */
  static LogicalPlan over(LogicalPlan source, List<JoinKey> joinKeys, JoinKeys found) {
    List<NamedExpression> output = List.copyOf(list(source.output()));
    List<NamedExpression> computed = new ArrayList<>(output);
    List<Attribute> keys = new ArrayList<>();
    Expression canMatch = Literal.TrueLiteral();
    for (JoinKey key : joinKeys) {
      Alias value =
          new Alias(
              key.value(),
              "_key",
              NamedExpression.newExprId(),
              seq(List.of()),
              Option.empty(),
              seq(List.of()));
      computed.add(value);
      keys.add(value.toAttribute());
      canMatch =
          key.nullMatches() ? canMatch : new And(canMatch, new IsNotNull(value.toAttribute()));
    }
    return new Project(
        seq(output), new KeyTap(seq(keys), canMatch, found, new Project(seq(computed), source)));
  }

  KeyTapExec executing(org.apache.spark.sql.execution.SparkPlan planned) {
    return new KeyTapExec(keys, canMatch, found, planned);
  }

  @Override
  public LogicalPlan child() {
    return child;
  }

  @Override
  public Seq<LogicalPlan> children() {
    return seq(List.of(child));
  }

  @Override
  public Seq<Attribute> output() {
    return child.output();
  }

  @Override
  public LogicalPlan withNewChildInternal(LogicalPlan newChild) {
    return new KeyTap(keys, canMatch, found, newChild);
  }

  @Override
  public LogicalPlan withNewChildrenInternal(IndexedSeq<LogicalPlan> newChildren) {
    return withNewChildInternal(newChildren.apply(0));
  }

  @Override
  public int productArity() {
    return 4;
  }

  @Override
  public Object productElement(int index) {
    return List.of(keys, canMatch, found, child).get(index);
  }

  @Override
  public boolean canEqual(Object other) {
    return other instanceof KeyTap;
  }
}
