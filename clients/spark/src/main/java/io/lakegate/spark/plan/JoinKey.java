package io.lakegate.spark.plan;

import io.lakegate.spark.table.Condition;
import io.lakegate.spark.table.Sql;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.Values;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.catalyst.expressions.BinaryComparison;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.EqualNullSafe;
import org.apache.spark.sql.catalyst.expressions.EqualTo;
import org.apache.spark.sql.catalyst.expressions.EvalMode;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.If;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.RLike;
import org.apache.spark.sql.catalyst.expressions.SubqueryExpression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.IntegralType;
import scala.Option;

/**
 * A column of the table that a join compares for equality.
 *
 * @param value what it must equal, over the join's other side and in the column's type; NULL where
 *     no value does
 */
record JoinKey(TableField column, Expression value, boolean nullMatches) {
  /** A row of the table meets one of {@code other} only if it has all of these. */
  static List<JoinKey> in(Expression condition, Access table, LogicalPlan other) {
    Map<Integer, JoinKey> keys = new LinkedHashMap<>();
    for (Expression conjunct : Condition.conjunctsOf(condition)) {
      boolean isEquality = conjunct instanceof EqualTo || conjunct instanceof EqualNullSafe;
      if (!isEquality || !conjunct.deterministic() || SubqueryExpression.hasSubquery(conjunct)) {
        continue;
      }
      BinaryComparison equality = (BinaryComparison) conjunct;
      boolean isOtherLeft = equality.left().references().subsetOf(other.outputSet());
      Expression value = isOtherLeft ? equality.left() : equality.right();
      Expression own = table.overColumns(isOtherLeft ? equality.right() : equality.left());
      JoinKey key = of(own, value, table, conjunct instanceof EqualNullSafe);
      if (key != null && value.references().subsetOf(other.outputSet())) {
        keys.putIfAbsent(key.column.id(), key);
      }
    }
    return List.copyOf(keys.values());
  }

  private static JoinKey of(Expression own, Expression value, Access table, boolean nullMatches) {
    if (own instanceof Cast cast
        && cast.dataType() instanceof IntegralType
        && cast.child().dataType() instanceof IntegralType narrow) {
      Expression narrowed = new Cast(value, narrow, Option.empty(), EvalMode.TRY());
      return Cast.canUpCast(narrow, cast.dataType())
          ? of(cast.child(), narrowed, table, nullMatches)
          : null;
    }
    TableField column = table.columnOf(own);
    boolean isPlain =
        column != null
            && Sql.isComparable(own.dataType())
            && own.dataType().equals(value.dataType());
    if (!isPlain || column.isFloating() || column.is("char") || column.is("fixed")) {
      return null;
    }
    return new JoinKey(column, column.is("uuid") ? ifUuid(value) : value, nullMatches);
  }

  private static Expression ifUuid(Expression text) {
    Expression isUuid =
        new RLike(text, Literal.create(Values.UUID_TEXT.pattern(), text.dataType()));
    return new If(isUuid, text, new Literal(null, text.dataType()));
  }
}
