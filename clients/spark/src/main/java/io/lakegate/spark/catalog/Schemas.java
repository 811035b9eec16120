package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.Sql;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.Values;
import java.util.Arrays;
import java.util.Locale;
import java.util.stream.Collectors;
import lakegate.v1.LayoutOuterClass;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.util.CharVarcharUtils;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.ColumnDefaultValue;
import org.apache.spark.sql.connector.expressions.LiteralValue;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.CharType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.NullType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.UserDefinedType;
import org.apache.spark.sql.types.VarcharType;
import org.apache.spark.sql.types.VariantType;

/** Between Spark's columns and partitioning, and the server's. */
final class Schemas {
  private Schemas() {}

  static Column columnOf(LayoutOuterClass.Column column) {
    DataType declared = TableField.declaredTypeOf(column);
    DataType type = CharVarcharUtils.replaceCharVarcharWithString(declared);
    String sql =
        column.hasDefaultValue()
            ? new Literal(Values.parse(column.getDefaultValue(), type), type).sql()
            : column.getDefaultSql();
    // The value is for files that lack the column, which the scan sees to.
    ColumnDefaultValue insertDefault =
        sql.isEmpty() ? null : new ColumnDefaultValue(sql, new LiteralValue<>(null, type));
    String comment = column.getComment().isEmpty() ? null : column.getComment();
    return Column.create(
        column.getName(), declared, column.getNullable(), comment, insertDefault, null);
  }

  static String spell(StructType schema, boolean isDelta) {
    return Arrays.stream(schema.fields())
        .map(field -> spell(field, isDelta))
        .collect(Collectors.joining(", "));
  }

  static String spell(StructField field, boolean isDelta) {
    if (field.getCurrentDefaultValue().isDefined()) {
      throw LakegateException.unsupported(
          "DEFAULT", "cannot be declared, and " + field.name() + " has one");
    }
    DataType type = CharVarcharUtils.getRawType(field.metadata()).getOrElse(field::dataType);
    String comment =
        field.getComment().isEmpty() ? "" : " comment " + Sql.text(field.getComment().get());
    return Sql.name(field.name()) + " " + spell(type, field.nullable(), isDelta) + comment;
  }

  /**
   * Iceberg has no strings of limited length, and its own connector too makes plain ones of them.
   */
  static String spell(DataType type, boolean isNullable, boolean isDelta) {
    String spelled;
    if (type instanceof UserDefinedType<?> defined) {
      return spell(defined.sqlType(), isNullable, isDelta);
    } else if (type instanceof StructType struct) {
      spelled = "struct<" + spell(struct, isDelta) + ">";
    } else if (type instanceof ArrayType array) {
      spelled = "array<" + spell(array.elementType(), array.containsNull(), isDelta) + ">";
    } else if (type instanceof MapType map) {
      spelled =
          "map<"
              + spell(map.keyType(), true, isDelta)
              + ", "
              + spell(map.valueType(), map.valueContainsNull(), isDelta)
              + ">";
    } else if (type instanceof CharType || type instanceof VarcharType) {
      spelled = isDelta ? type.catalogString() : "string";
    } else if (Sql.isComparable(type) || type instanceof NullType || type instanceof VariantType) {
      spelled = type.catalogString();
    } else {
      throw LakegateException.unsupported(
          type.catalogString(), "is not a type that a column can have");
    }
    return isNullable ? spelled : spelled + " not null";
  }

  static String spell(Transform transform) {
    if (transform.references().length != 1 || transform.name().equals("cluster_by")) {
      throw LakegateException.unsupported(
          transform.describe(), "is not a way to partition a table");
    }
    String size =
        Arrays.stream(transform.arguments())
            .filter(org.apache.spark.sql.connector.expressions.Literal.class::isInstance)
            .map(each -> each.describe() + ", ")
            .collect(Collectors.joining());
    String function =
        switch (transform.name().toLowerCase(Locale.ROOT)) {
          case "date", "day" -> "days";
          case "date_hour", "hour" -> "hours";
          case "year", "month" -> transform.name() + "s";
          default -> transform.name();
        };
    return function.toLowerCase(Locale.ROOT)
        + "("
        + size
        + Sql.path(transform.references()[0].fieldNames())
        + ")";
  }
}
