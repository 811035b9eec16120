package io.lakegate.spark.table;

import io.lakegate.spark.LakegateException;
import java.io.Serializable;
import java.util.List;
import java.util.Optional;
import lakegate.v1.LayoutOuterClass.Column;
import org.apache.spark.sql.catalyst.util.CharVarcharUtils;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/**
 * A column, or a part of one, as the table's files hold it.
 *
 * @param type as the server spells it: {@code struct}, {@code uuid}, {@code decimal(7,2)}
 * @param sparkType what Spark computes with, in which a string has no length
 * @param initialDefault what a file that lacks it reads as, or null
 */
public record TableField(
    int id,
    String name,
    String type,
    DataType sparkType,
    boolean isNullable,
    List<TableField> children,
    String physicalName,
    boolean writesId,
    List<String> storedNames,
    String initialDefault)
    implements Serializable {

  public static TableField of(Column column) {
    return new TableField(
        column.getId(),
        column.getName(),
        column.getType(),
        CharVarcharUtils.replaceCharVarcharWithString(declaredTypeOf(column)),
        column.getNullable(),
        column.getChildrenList().stream().map(TableField::of).toList(),
        column.getPhysicalName(),
        column.getWritesId(),
        List.copyOf(column.getStoredNamesList()),
        column.hasInitialDefault() ? column.getInitialDefault() : null);
  }

  /** The types that Spark lacks are mapped as Iceberg's own connector maps them. */
  public static DataType declaredTypeOf(Column column) {
    List<Column> children = column.getChildrenList();
    return switch (column.getType().replaceFirst("\\(.*", "")) {
      case "struct" ->
          DataTypes.createStructType(children.stream().map(TableField::memberOf).toList());
      case "array" ->
          DataTypes.createArrayType(declaredTypeOf(children.get(0)), children.get(0).getNullable());
      case "map" ->
          DataTypes.createMapType(
              declaredTypeOf(children.get(0)),
              declaredTypeOf(children.get(1)),
              children.get(1).getNullable());
      case "boolean" -> DataTypes.BooleanType;
      case "tinyint" -> DataTypes.ByteType;
      case "smallint" -> DataTypes.ShortType;
      case "int" -> DataTypes.IntegerType;
      case "bigint" -> DataTypes.LongType;
      case "float" -> DataTypes.FloatType;
      case "double" -> DataTypes.DoubleType;
      case "string", "uuid" -> DataTypes.StringType;
      case "binary", "fixed" -> DataTypes.BinaryType;
      case "date" -> DataTypes.DateType;
      case "timestamp" -> DataTypes.TimestampType;
      case "timestamp_ntz" -> DataTypes.TimestampNTZType;
      case "variant" -> DataTypes.VariantType;
      case "void" -> DataTypes.NullType;
      case "decimal", "char", "varchar" -> DataType.fromJson('"' + column.getType() + '"');
      default ->
          throw LakegateException.unsupported(
              column.getType(), "is no type of Spark's, and " + column.getName() + " has it");
    };
  }

  private static StructField memberOf(Column column) {
    StructField field =
        DataTypes.createStructField(column.getName(), declaredTypeOf(column), column.getNullable());
    return column.getComment().isEmpty() ? field : field.withComment(column.getComment());
  }

  public static Optional<TableField> named(List<TableField> fields, String name) {
    return fields.stream().filter(field -> field.name.equals(name)).findFirst();
  }

  /** Whether its type has this name, whatever its length or precision. */
  public boolean is(String kind) {
    return type.equals(kind) || type.startsWith(kind + "(");
  }

  public boolean isFloating() {
    return is("float") || is("double");
  }

  /** The same column in a file that is no part of the table. */
  public TableField detached() {
    return new TableField(
        id, name, type, sparkType, true, children, name, false, List.of(name), null);
  }
}
