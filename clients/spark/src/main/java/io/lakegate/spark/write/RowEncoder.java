package io.lakegate.spark.write;

import com.google.common.base.Utf8;
import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.Sql;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.Values;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.hadoop.api.WriteSupport;
import org.apache.parquet.io.api.Binary;
import org.apache.parquet.io.api.RecordConsumer;
import org.apache.parquet.schema.GroupType;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.PrimitiveType;
import org.apache.parquet.schema.Type;
import org.apache.spark.package$;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.unsafe.types.UTF8String;
import org.apache.spark.unsafe.types.VariantVal;

/** Hands Spark's rows to Parquet's writer, and counts the NaNs, of which a footer says nothing. */
final class RowEncoder extends WriteSupport<InternalRow> {
  private final MessageType schema;
  private final Encoder[] columns;
  private final Map<String, AtomicLong> nanCounts = new HashMap<>();
  private RecordConsumer out;

  /** Writes one value, which it finds in a row or an array. */
  private interface Encoder {
    void write(SpecializedGetters from, int at);
  }

  /** The rows have {@code fields}, and the file gets those in {@code stored}. */
  RowEncoder(List<TableField> fields, List<TableField> stored) {
    schema =
        new MessageType(
            "table",
            stored.stream().map(each -> ParquetSchemas.typeOf(each, each.physicalName())).toList());
    columns = members(fields, stored, schema, "");
  }

  /** For each floating column or member, by its path. */
  Map<String, Long> nanCounts() {
    Map<String, Long> counts = new HashMap<>();
    nanCounts.forEach((path, count) -> counts.put(path, count.get()));
    return counts;
  }

  @Override
  public WriteContext init(Configuration unused) {
    // Without this mark, Spark reads old dates by whichever calendar its session is set to.
    return new WriteContext(
        schema, Map.of("org.apache.spark.version", package$.MODULE$.SPARK_VERSION_SHORT()));
  }

  @Override
  public void prepareForWrite(RecordConsumer consumer) {
    out = consumer;
  }

  @Override
  public void write(InternalRow row) {
    out.startMessage();
    writeAll(columns, row);
    out.endMessage();
  }

  private static void writeAll(Encoder[] members, InternalRow row) {
    for (Encoder member : members) {
      member.write(row, 0);
    }
  }

  /** {@code prefix} is null inside an array or a map, where no statistics are kept. */
  private Encoder[] members(
      List<TableField> fields, List<TableField> stored, GroupType group, String prefix) {
    Map<String, Integer> ordinals = new HashMap<>();
    fields.forEach(field -> ordinals.put(field.physicalName(), ordinals.size()));
    Encoder[] members = new Encoder[stored.size()];
    Arrays.setAll(
        members,
        index -> {
          TableField field = stored.get(index);
          int ordinal = ordinals.get(field.physicalName());
          Encoder member =
              child(field, group, index, prefix == null ? null : prefix + Sql.name(field.name()));
          return (row, unused) -> member.write(row, ordinal);
        });
    return members;
  }

  private Encoder child(TableField field, GroupType parent, int index, String path) {
    String name = parent.getFieldName(index);
    Encoder value = value(field, parent.getType(index), path);
    return (from, at) -> {
      if (!from.isNullAt(at)) {
        out.startField(name, index);
        value.write(from, at);
        out.endField(name, index);
      } else if (!field.isNullable()) {
        throw new LakegateException("CONSTRAINT_VIOLATED", field.name() + " is NOT NULL");
      }
    };
  }

  private Encoder value(TableField field, Type type, String path) {
    if (type.isPrimitive()) {
      return primitive(field, type.asPrimitiveType(), path);
    }
    if (field.is("variant")) {
      return (from, at) -> writeVariant(from.getVariant(at));
    }
    List<TableField> children = field.children();
    if (field.is("struct")) {
      Encoder[] members =
          members(
              children,
              ParquetSchemas.storedMembers(field),
              type.asGroupType(),
              path == null ? null : path + ".");
      return (from, at) -> {
        out.startGroup();
        writeAll(members, from.getStruct(at, children.size()));
        out.endGroup();
      };
    }
    GroupType repeated = type.asGroupType().getType(0).asGroupType();
    Encoder first = child(children.get(0), repeated, 0, null);
    if (field.is("array")) {
      return (from, at) -> writeRepeated(ParquetSchemas.LIST, first, from.getArray(at), null, null);
    }
    Encoder second = child(children.get(1), repeated, 1, null);
    return (from, at) -> {
      MapData map = from.getMap(at);
      writeRepeated(ParquetSchemas.ENTRIES, first, map.keyArray(), second, map.valueArray());
    };
  }

  private void writeVariant(VariantVal variant) {
    out.startGroup();
    out.startField(ParquetSchemas.METADATA, 0);
    addBytes(variant.getMetadata());
    out.endField(ParquetSchemas.METADATA, 0);
    out.startField(ParquetSchemas.VALUE, 1);
    addBytes(variant.getValue());
    out.endField(ParquetSchemas.VALUE, 1);
    out.endGroup();
  }

  private void writeRepeated(
      String name, Encoder first, ArrayData firsts, Encoder second, ArrayData seconds) {
    out.startGroup();
    if (firsts.numElements() > 0) {
      out.startField(name, 0);
      for (int index = 0; index < firsts.numElements(); index++) {
        out.startGroup();
        first.write(firsts, index);
        if (second != null) {
          second.write(seconds, index);
        }
        out.endGroup();
      }
      out.endField(name, 0);
    }
    out.endGroup();
  }

  private Encoder primitive(TableField field, PrimitiveType type, String path) {
    if (field.sparkType() instanceof DecimalType decimal) {
      return decimal(decimal.precision(), decimal.scale(), type);
    }
    AtomicLong nans = new AtomicLong();
    if (field.isFloating() && path != null) {
      nanCounts.put(path, nans);
    }
    return switch (field.type().replaceFirst("\\(.*", "")) {
      case "boolean" -> (from, at) -> out.addBoolean(from.getBoolean(at));
      case "tinyint" -> (from, at) -> out.addInteger(from.getByte(at));
      case "smallint" -> (from, at) -> out.addInteger(from.getShort(at));
      case "int", "date", "void" -> (from, at) -> out.addInteger(from.getInt(at));
      case "bigint", "timestamp", "timestamp_ntz" -> (from, at) -> out.addLong(from.getLong(at));
      case "float" -> (from, at) -> out.addFloat((float) counted(from.getFloat(at), nans));
      case "double" -> (from, at) -> out.addDouble(counted(from.getDouble(at), nans));
      case "binary" -> (from, at) -> addBytes(from.getBinary(at));
      case "fixed" ->
          (from, at) -> addBytes(ofLength(from.getBinary(at), type.getTypeLength(), field));
      case "uuid" -> (from, at) -> addBytes(Values.uuidBytes(from.getUTF8String(at)));
      default -> (from, at) -> addBytes(utf8(from.getUTF8String(at), field));
    };
  }

  private Encoder decimal(int precision, int scale, PrimitiveType type) {
    return switch (type.getPrimitiveTypeName()) {
      case INT32 ->
          (from, at) ->
              out.addInteger((int) from.getDecimal(at, precision, scale).toUnscaledLong());
      case INT64 ->
          (from, at) -> out.addLong(from.getDecimal(at, precision, scale).toUnscaledLong());
      default ->
          (from, at) -> {
            byte[] digits =
                from.getDecimal(at, precision, scale)
                    .toJavaBigDecimal()
                    .unscaledValue()
                    .toByteArray();
            byte[] padded = new byte[type.getTypeLength()];
            Arrays.fill(padded, (byte) (digits[0] < 0 ? -1 : 0));
            System.arraycopy(digits, 0, padded, padded.length - digits.length, digits.length);
            addBytes(padded);
          };
    };
  }

  private void addBytes(byte[] bytes) {
    out.addBinary(Binary.fromReusedByteArray(bytes));
  }

  private static double counted(double value, AtomicLong nans) {
    if (Double.isNaN(value)) {
      nans.incrementAndGet();
    }
    return value;
  }

  private static byte[] ofLength(byte[] bytes, int length, TableField field) {
    if (bytes.length != length) {
      throw new LakegateException(
          "SCHEMA_MISMATCH",
          field.name() + " is " + field.type() + ", and a value has " + bytes.length + " bytes");
    }
    return bytes;
  }

  /**
   * Spark lets a string hold any bytes. Other readers, Lakegate's among them, would fail on the
   * whole file.
   */
  private static byte[] utf8(UTF8String text, TableField field) {
    byte[] bytes = text.getBytes();
    if (!Utf8.isWellFormed(bytes)) {
      throw new LakegateException(
          "SCHEMA_MISMATCH",
          "a value of " + field.name() + " is not UTF-8; mend it with make_valid_utf8");
    }
    return bytes;
  }
}
