package io.lakegate.spark.table;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;

/**
 * A condition in the server's SQL that is true for every row for which some of Spark's expressions
 * all are.
 *
 * @param isExact it is true for no other row
 */
public record Condition(String sql, boolean isExact) {
  public static final Condition TRUE = new Condition("true", true);

  /** Well within what the server parses. */
  private static final int MAX_CHARACTERS = 300_000;

  /**
   * Leaves out each conjunct that the server might judge otherwise. {@code columnOf} gives null for
   * any other attribute.
   */
  public static Condition of(
      List<Expression> expressions, Function<Attribute, TableField> columnOf) {
    List<String> kept = new ArrayList<>();
    List<Expression> conjuncts =
        expressions.stream().flatMap(each -> conjunctsOf(each).stream()).toList();
    int room = MAX_CHARACTERS;
    for (Expression conjunct : conjuncts) {
      String sql = new Translation(columnOf).of(conjunct).orElse(null);
      if (sql != null && sql.length() <= room) {
        kept.add(sql);
        room -= sql.length();
      }
    }
    return new Condition(
        kept.isEmpty() ? TRUE.sql : String.join(" AND ", kept), kept.size() == conjuncts.size());
  }

  /** For expressions whose attributes are all columns of the table. */
  public static Condition of(List<Expression> expressions, FileLayout layout) {
    return of(
        expressions,
        attribute -> TableField.named(layout.columns(), attribute.name()).orElse(null));
  }

  public static List<Expression> conjunctsOf(Expression expression) {
    if (!(expression instanceof And and)) {
      return List.of(expression);
    }
    List<Expression> conjuncts = new ArrayList<>(conjunctsOf(and.left()));
    conjuncts.addAll(conjunctsOf(and.right()));
    return conjuncts;
  }

  public boolean isAlwaysTrue() {
    return sql.equals(TRUE.sql);
  }
}
