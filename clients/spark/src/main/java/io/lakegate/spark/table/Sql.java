package io.lakegate.spark.table;

import java.util.Arrays;
import java.util.Optional;
import java.util.stream.Collectors;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.BooleanType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DateType;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.IntegerType;
import org.apache.spark.sql.types.LongType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.TimestampNTZType;
import org.apache.spark.sql.types.TimestampType;
import org.apache.spark.unsafe.types.UTF8String;

/** Names and literals, as the server's SQL spells them. */
public final class Sql {
  private Sql() {}

  public static String name(String name) {
    return '`' + name.replace("`", "``") + '`';
  }

  public static String path(String... names) {
    return Arrays.stream(names).map(Sql::name).collect(Collectors.joining("."));
  }

  public static String text(String text) {
    return '\'' + text.replace("'", "''") + '\'';
  }

  /**
   * Whether the server has the type, and compares its values as Spark does. No collation is among
   * these.
   */
  public static boolean isComparable(DataType type) {
    return type instanceof NumericType
        || type instanceof BooleanType
        || type instanceof BinaryType
        || isTemporal(type)
        || DataTypes.StringType.equals(type);
  }

  private static boolean isTemporal(DataType type) {
    return type instanceof DateType
        || type instanceof TimestampType
        || type instanceof TimestampNTZType;
  }

  /** Empty for a value that has no exact spelling. */
  static Optional<String> literal(Object value, DataType type) {
    if (!isComparable(type) || type instanceof DecimalType decimal && decimal.scale() < 0) {
      return Optional.empty();
    }
    if (value == null) {
      return Optional.of("CAST(NULL AS " + type.catalogString() + ")");
    }
    if (value instanceof UTF8String string) {
      return Optional.of(string.toString())
          .filter(each -> string.isValid() && each.indexOf(0) < 0)
          .map(Sql::text);
    }
    String plain = Values.format(value, type);
    if (isTemporal(type)) {
      return Optional.of(type.catalogString() + " " + text(plain))
          .filter(each -> plain.matches("(?!0000)\\d{4}-.*"));
    }
    boolean isUnsigned = !plain.startsWith("-");
    if (type instanceof BooleanType || type instanceof IntegerType && isUnsigned) {
      return Optional.of(plain);
    }
    if (type instanceof LongType && isUnsigned) {
      return Optional.of(plain + "L");
    }
    return Optional.of(
        type instanceof BinaryType
            ? "X" + text(plain)
            : "CAST(" + text(plain) + " AS " + type.catalogString() + ")");
  }
}
