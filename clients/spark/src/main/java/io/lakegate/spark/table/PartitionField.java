package io.lakegate.spark.table;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import lakegate.v1.LayoutOuterClass;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.Transform;

/**
 * One level of a table's partitioning.
 *
 * @param path from a column down to the member that it is made from; empty if that was dropped
 * @param ordinals the place of each of those in its struct
 */
public record PartitionField(
    String name, List<TableField> path, List<Integer> ordinals, PartitionFunction function)
    implements Serializable {

  static PartitionField of(LayoutOuterClass.PartitionField given, List<TableField> columns) {
    List<TableField> path = pathTo(given.getSourceId(), columns);
    List<Integer> ordinals = new ArrayList<>();
    for (int depth = 0; depth < path.size(); depth++) {
      ordinals.add(
          (depth == 0 ? columns : path.get(depth - 1).children()).indexOf(path.get(depth)));
    }
    TableField source = path.isEmpty() ? null : path.get(path.size() - 1);
    PartitionFunction function =
        source == null
            ? new PartitionFunction("void", 0, false, null)
            : new PartitionFunction(
                given.getTransform(), given.getSize(), source.is("uuid"), source.sparkType());
    return new PartitionField(given.getName(), path, ordinals, function);
  }

  private static List<TableField> pathTo(int id, List<TableField> fields) {
    for (TableField field : fields) {
      List<TableField> path =
          new ArrayList<>(field.is("struct") ? pathTo(id, field.children()) : List.of());
      if (field.id() == id || !path.isEmpty()) {
        path.add(0, field);
        return path;
      }
    }
    return List.of();
  }

  public boolean is(String transform) {
    return function.transform().equals(transform);
  }

  /** Its value for a row of all the table's columns. That may share memory with the row. */
  public Object valueIn(InternalRow row) {
    Object value = row;
    for (int depth = 0; depth < path.size() && value != null; depth++) {
      InternalRow struct = (InternalRow) value;
      int ordinal = ordinals.get(depth);
      value = struct.isNullAt(ordinal) ? null : struct.get(ordinal, path.get(depth).sparkType());
    }
    return value == null ? null : function.apply(value);
  }

  public NamedReference source() {
    return Expressions.column(sourceName());
  }

  /** As {@code PARTITIONED BY} spells it. */
  public Transform declared() {
    return switch (function.transform()) {
      case "identity" -> Expressions.identity(sourceName());
      case "bucket" -> Expressions.bucket(function.size(), sourceName());
      case "truncate" ->
          Expressions.apply("truncate", Expressions.literal(function.size()), source());
      case "year" -> Expressions.years(sourceName());
      case "month" -> Expressions.months(sourceName());
      case "day" -> Expressions.days(sourceName());
      default -> Expressions.hours(sourceName());
    };
  }

  /** As Spark can compute it. */
  public Expression computed() {
    return is("identity") ? source() : Expressions.apply(function.name(), source());
  }

  private String sourceName() {
    return path.stream().map(field -> Sql.name(field.name())).collect(Collectors.joining("."));
  }
}
