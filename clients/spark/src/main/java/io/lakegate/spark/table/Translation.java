package io.lakegate.spark.table;

import static io.lakegate.spark.table.Seqs.list;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.spark.sql.catalyst.expressions.Add;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BinaryArithmetic;
import org.apache.spark.sql.catalyst.expressions.BinaryComparison;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Coalesce;
import org.apache.spark.sql.catalyst.expressions.Contains;
import org.apache.spark.sql.catalyst.expressions.DayOfMonth;
import org.apache.spark.sql.catalyst.expressions.EndsWith;
import org.apache.spark.sql.catalyst.expressions.EvalMode;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.expressions.If;
import org.apache.spark.sql.catalyst.expressions.In;
import org.apache.spark.sql.catalyst.expressions.InSet;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.IsNull;
import org.apache.spark.sql.catalyst.expressions.Length;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.Month;
import org.apache.spark.sql.catalyst.expressions.Multiply;
import org.apache.spark.sql.catalyst.expressions.Not;
import org.apache.spark.sql.catalyst.expressions.Or;
import org.apache.spark.sql.catalyst.expressions.Pmod;
import org.apache.spark.sql.catalyst.expressions.Remainder;
import org.apache.spark.sql.catalyst.expressions.StartsWith;
import org.apache.spark.sql.catalyst.expressions.Substring;
import org.apache.spark.sql.catalyst.expressions.Subtract;
import org.apache.spark.sql.catalyst.expressions.Year;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.IntegralType;
import org.apache.spark.sql.types.StructType;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Spells an expression for the server, if both give the same value for every row. Time zones and
 * case never do.
 */
final class Translation {
  /** Below the server's limit. */
  private static final int MAX_DEPTH = 40;

  private static final Map<Class<?>, String> FUNCTIONS =
      Map.of(
          Coalesce.class, "coalesce",
          If.class, "if",
          Length.class, "length",
          StartsWith.class, "startswith",
          EndsWith.class, "endswith",
          Contains.class, "contains",
          Year.class, "year",
          Month.class, "month",
          DayOfMonth.class, "day");

  private final Function<Attribute, TableField> columnOf;
  private boolean isExact = true;
  private int depth;

  Translation(Function<Attribute, TableField> columnOf) {
    this.columnOf = columnOf;
  }

  Optional<String> of(Expression expression) {
    return Optional.of(spell(expression)).filter(sql -> isExact);
  }

  private String giveUp() {
    isExact = false;
    return "";
  }

  private String spell(Expression expression) {
    boolean isPossible = ++depth <= MAX_DEPTH && Sql.isComparable(expression.dataType());
    String sql = isPossible ? spellComparable(expression) : giveUp();
    depth--;
    return sql;
  }

  private String spellComparable(Expression expression) {
    List<Expression> operands = list(expression.children());
    if (expression instanceof Literal literal) {
      return literal(literal.value(), literal.dataType());
    } else if (expression instanceof Attribute || expression instanceof GetStructField) {
      return column(expression);
    } else if (expression instanceof And || expression instanceof Or) {
      return "("
          + join(chain(expression, new ArrayList<>()), expression instanceof And ? " AND " : " OR ")
          + ")";
    } else if (expression instanceof Not not) {
      return "(NOT " + spell(not.child()) + ")";
    } else if (expression instanceof IsNull || expression instanceof IsNotNull) {
      Expression tested = operands.get(0);
      String sql = fieldOf(tested) == null ? spell(tested) : pathOf(tested);
      return "(" + sql + (expression instanceof IsNull ? " IS NULL)" : " IS NOT NULL)");
    } else if (expression instanceof BinaryComparison comparison) {
      return "(" + join(operands, " " + comparison.symbol() + " ") + ")";
    } else if (expression instanceof In in && operands.size() > 1) {
      return "(" + spell(in.value()) + " IN (" + join(list(in.list()), ", ") + "))";
    } else if (expression instanceof InSet in && !in.hset().isEmpty()) {
      DataType type = in.child().dataType();
      var values =
          CollectionConverters.asJava(in.hset()).stream().map(value -> literal(value, type));
      return "(" + spell(in.child()) + values.collect(Collectors.joining(", ", " IN (", "))"));
    } else if (expression instanceof BinaryArithmetic arithmetic) {
      return arithmetic(arithmetic);
    } else if (expression instanceof Cast cast
        && isExactWidening(cast.child().dataType(), cast.dataType())) {
      return "CAST(" + spell(cast.child()) + " AS " + cast.dataType().catalogString() + ")";
    }
    boolean isPlainSubstring =
        expression instanceof Substring part && isPositive(part.pos()) && isPositive(part.len());
    String function = isPlainSubstring ? "substring" : FUNCTIONS.get(expression.getClass());
    boolean takesBytes = operands.stream().anyMatch(each -> each.dataType() instanceof BinaryType);
    return function == null || takesBytes ? giveUp() : function + "(" + join(operands, ", ") + ")";
  }

  private String arithmetic(BinaryArithmetic operation) {
    if (!(operation.dataType() instanceof IntegralType)) {
      return giveUp();
    }
    String left = spell(operation.left());
    String right = spell(operation.right());
    if (operation instanceof Remainder && isPositive(operation.right())) {
      return "(" + left + " % " + right + ")";
    }
    if (operation instanceof Pmod && isPositive(operation.right())) {
      return "((" + left + " % " + right + " + " + right + ") % " + right + ")";
    }
    // Outside ANSI mode, Spark lets them overflow.
    boolean isChecked = EvalMode.ANSI().equals(operation.evalMode());
    boolean isKnown =
        operation instanceof Add || operation instanceof Subtract || operation instanceof Multiply;
    return isKnown && isChecked
        ? "(" + left + " " + operation.symbol() + " " + right + ")"
        : giveUp();
  }

  private static boolean isPositive(Expression expression) {
    return expression instanceof Literal literal
        && literal.value() instanceof Number number
        && number.longValue() > 0;
  }

  private static boolean isExactWidening(DataType from, DataType to) {
    boolean isFromExact = from instanceof IntegralType || from instanceof DecimalType;
    return isFromExact
        && (to instanceof IntegralType || to instanceof DecimalType)
        && Cast.canUpCast(from, to);
  }

  /** The operands of a run of ANDs, or of ORs, which the server takes without nesting. */
  private static List<Expression> chain(Expression junction, List<Expression> found) {
    for (Expression operand : list(junction.children())) {
      if (operand.getClass() == junction.getClass()) {
        chain(operand, found);
      } else {
        found.add(operand);
      }
    }
    return found;
  }

  private String join(List<Expression> operands, String separator) {
    return operands.stream().map(this::spell).collect(Collectors.joining(separator));
  }

  private String literal(Object value, DataType type) {
    return Sql.literal(value, type).orElseGet(this::giveUp);
  }

  private String column(Expression expression) {
    TableField field = fieldOf(expression);
    // Spark compares a char(n) with its padding, and the server without.
    if (field == null || field.is("char")) {
      return giveUp();
    }
    boolean isMapped = field.is("uuid") || field.is("fixed");
    return isMapped
        ? "CAST(" + pathOf(expression) + " AS " + field.sparkType().catalogString() + ")"
        : pathOf(expression);
  }

  private TableField fieldOf(Expression expression) {
    if (expression instanceof GetStructField member) {
      TableField parent = fieldOf(member.child());
      String name = ((StructType) member.child().dataType()).fields()[member.ordinal()].name();
      return parent == null ? null : TableField.named(parent.children(), name).orElse(null);
    }
    return expression instanceof Attribute attribute ? columnOf.apply(attribute) : null;
  }

  private String pathOf(Expression expression) {
    String name = Sql.name(fieldOf(expression).name());
    return expression instanceof GetStructField member ? pathOf(member.child()) + "." + name : name;
  }
}
