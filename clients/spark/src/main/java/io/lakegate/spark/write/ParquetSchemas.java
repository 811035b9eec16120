package io.lakegate.spark.write;

import io.lakegate.spark.table.TableField;
import java.util.List;
import org.apache.parquet.schema.LogicalTypeAnnotation;
import org.apache.parquet.schema.LogicalTypeAnnotation.TimeUnit;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.apache.parquet.schema.Type;
import org.apache.parquet.schema.Type.Repetition;
import org.apache.parquet.schema.Types;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;

/**
 * How a field is stored so that the readers of both formats take it. Spark's own writer gives no id
 * to elements, keys and values.
 */
final class ParquetSchemas {
  static final String LIST = "list";
  static final String ENTRIES = "key_value";
  static final String METADATA = "metadata";
  static final String VALUE = "value";
  private static final byte VARIANT_VERSION = 1;

  private ParquetSchemas() {}

  static Type typeOf(TableField field, String name) {
    Repetition repetition = field.isNullable() ? Repetition.OPTIONAL : Repetition.REQUIRED;
    List<TableField> children = field.children();
    Type type =
        switch (field.type()) {
          case "struct" ->
              Types.buildGroup(repetition)
                  .addFields(
                      storedMembers(field).stream()
                          .map(each -> typeOf(each, each.physicalName()))
                          .toArray(Type[]::new))
                  .named(name);
          case "array" ->
              Types.buildGroup(repetition)
                  .as(LogicalTypeAnnotation.listType())
                  .addField(
                      Types.repeatedGroup()
                          .addField(typeOf(children.get(0), "element"))
                          .named(LIST))
                  .named(name);
          case "map" ->
              Types.buildGroup(repetition)
                  .as(LogicalTypeAnnotation.mapType())
                  .addField(
                      Types.repeatedGroup()
                          .addFields(
                              typeOf(children.get(0), "key"), typeOf(children.get(1), "value"))
                          .named(ENTRIES))
                  .named(name);
          case "variant" ->
              Types.buildGroup(repetition)
                  .as(LogicalTypeAnnotation.variantType(VARIANT_VERSION))
                  .addFields(
                      Types.required(PrimitiveTypeName.BINARY).named(METADATA),
                      Types.required(PrimitiveTypeName.BINARY).named(VALUE))
                  .named(name);
          default -> primitiveOf(field, repetition, name);
        };
    return field.writesId() ? type.withId(field.id()) : type;
  }

  /** Void is not stored, unless a struct has nothing else. */
  static List<TableField> storedMembers(TableField struct) {
    List<TableField> typed =
        struct.children().stream().filter(member -> !member.is("void")).toList();
    return typed.isEmpty() ? struct.children() : typed;
  }

  private static Type primitiveOf(TableField field, Repetition repetition, String name) {
    Stored stored = storedAs(field);
    return Types.primitive(stored.physical, repetition)
        .length(stored.length)
        .as(stored.logical)
        .named(name);
  }

  private record Stored(PrimitiveTypeName physical, int length, LogicalTypeAnnotation logical) {
    Stored(PrimitiveTypeName physical, LogicalTypeAnnotation logical) {
      this(physical, 0, logical);
    }
  }

  private static Stored storedAs(TableField field) {
    if (field.sparkType() instanceof DecimalType decimal) {
      int digits = decimal.precision();
      LogicalTypeAnnotation logical = LogicalTypeAnnotation.decimalType(decimal.scale(), digits);
      if (digits > Decimal.MAX_LONG_DIGITS()) {
        return new Stored(
            PrimitiveTypeName.FIXED_LEN_BYTE_ARRAY,
            Decimal.minBytesForPrecision()[digits],
            logical);
      }
      return new Stored(
          digits > Decimal.MAX_INT_DIGITS() ? PrimitiveTypeName.INT64 : PrimitiveTypeName.INT32,
          logical);
    }
    return switch (field.type().replaceFirst("\\(.*", "")) {
      case "boolean" -> new Stored(PrimitiveTypeName.BOOLEAN, null);
      case "tinyint" ->
          new Stored(PrimitiveTypeName.INT32, LogicalTypeAnnotation.intType(Byte.SIZE, true));
      case "smallint" ->
          new Stored(PrimitiveTypeName.INT32, LogicalTypeAnnotation.intType(Short.SIZE, true));
      case "int" -> new Stored(PrimitiveTypeName.INT32, null);
      case "bigint" -> new Stored(PrimitiveTypeName.INT64, null);
      case "float" -> new Stored(PrimitiveTypeName.FLOAT, null);
      case "double" -> new Stored(PrimitiveTypeName.DOUBLE, null);
      case "date" -> new Stored(PrimitiveTypeName.INT32, LogicalTypeAnnotation.dateType());
      case "timestamp", "timestamp_ntz" ->
          new Stored(
              PrimitiveTypeName.INT64,
              LogicalTypeAnnotation.timestampType(field.is("timestamp"), TimeUnit.MICROS));
      case "binary" -> new Stored(PrimitiveTypeName.BINARY, null);
      case "fixed" ->
          new Stored(
              PrimitiveTypeName.FIXED_LEN_BYTE_ARRAY,
              Integer.parseInt(field.type().replaceAll("\\D", "")),
              null);
      case "uuid" ->
          new Stored(
              PrimitiveTypeName.FIXED_LEN_BYTE_ARRAY,
              2 * Long.BYTES,
              LogicalTypeAnnotation.uuidType());
      case "void" -> new Stored(PrimitiveTypeName.INT32, LogicalTypeAnnotation.unknownType());
      default -> new Stored(PrimitiveTypeName.BINARY, LogicalTypeAnnotation.stringType());
    };
  }
}
