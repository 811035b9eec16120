package io.lakegate.spark.read;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.read.RowFile.Column;
import io.lakegate.spark.read.RowFile.Kind;
import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.Values;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.execution.vectorized.WritableColumnVector;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.VariantType;
import org.apache.spark.unsafe.types.UTF8String;

/** Makes the values that a query wants out of those that one ORC or Avro file stores. */
final class RowProjection {
  private static final long MICROSECONDS_PER_DAY = 86_400_000_000L;
  private static final int UUID_BYTES = 16;
  private static final String TRANSACTIONAL_COLUMNS =
      "[operation, originalTransaction, bucket, rowId, currentTransaction, row]";

  private final List<TableField> fields;
  private final FileSlice slice;
  private final List<Column> columns;
  private final boolean goesByIds;
  private final boolean goesByPosition;
  private final BitSet used = new BitSet();

  /** Adds one value to a vector. */
  interface Copier {
    void append(Object from, WritableColumnVector vector);
  }

  RowProjection(FileLayout layout, FileSlice slice, List<Column> columns) {
    fields = layout.columns();
    this.slice = slice;
    this.columns = columns;
    goesByIds = columns.stream().anyMatch(column -> column.id() != null);
    List<String> names = columns.stream().map(Column::name).toList();
    if (!goesByIds && names.toString().equals(TRANSACTIONAL_COLUMNS)) {
      throw LakegateException.unsupported("Hive's transactional ORC files", "cannot be read");
    }
    // Hive before 2.0 stored no names. As on the server, positions count only while they are ids.
    goesByPosition =
        !goesByIds
            && names.stream().allMatch(name -> name.matches("_col\\d+"))
            && fields.stream().noneMatch(field -> member(columns, field).isPresent());
    for (int at = 0; goesByPosition && at < fields.size(); at++) {
      int id = fields.get(at).id();
      if (id != at + 1 && Math.min(at, id - 1) < columns.size()) {
        throw LakegateException.unsupported(
            "files without column names", "cannot be read once the table's columns have moved");
      }
    }
  }

  /** The columns, and parts of columns, that have been asked for. */
  BitSet used() {
    return used;
  }

  Optional<Column> find(TableField field) {
    Optional<Column> found =
        goesByPosition && field.id() <= columns.size()
            ? Optional.of(columns.get(field.id() - 1))
            : member(columns, field);
    found.ifPresent(column -> used.set(column.index()));
    return found;
  }

  /** {@code wanted} is the field's type, less the members that the query does not use. */
  Copier column(TableField field, DataType wanted) {
    boolean isFixed = slice.constants().containsKey(field.id());
    return copier(field, wanted, isFixed ? null : find(field).orElse(null));
  }

  private Optional<Column> member(List<Column> stored, TableField field) {
    return goesByIds
        ? stored.stream().filter(each -> each.id() != null && each.id() == field.id()).findFirst()
        : StoredSchema.named(stored, Column::name, field);
  }

  /** It takes a row, or the value of the field's parent. */
  private Copier copier(TableField field, DataType wanted, Column stored) {
    if (stored == null || field.is("void")) {
      String text = slice.constants().getOrDefault(field.id(), field.initialDefault());
      Object constant = Values.parse(text, wanted);
      return (parent, vector) -> appendPlain(constant, vector);
    }
    used.set(stored.index());
    Copier present = valueCopier(field, wanted, stored);
    return (parent, vector) -> {
      Object value = stored.valueIn().apply(parent);
      if (value == null) {
        appendPlain(null, vector);
      } else {
        present.append(value, vector);
      }
    };
  }

  private Copier valueCopier(TableField field, DataType wanted, Column stored) {
    List<Copier> parts = new ArrayList<>();
    if (wanted instanceof StructType struct && stored.kind() == Kind.STRUCT) {
      for (StructField each : struct.fields()) {
        TableField member = TableField.named(field.children(), each.name()).orElseThrow();
        parts.add(copier(member, each.dataType(), member(stored.children(), member).orElse(null)));
      }
      return structOf(parts);
    }
    if (wanted instanceof VariantType && stored.kind() == Kind.STRUCT) {
      return variantCopier(field, stored);
    }
    List<DataType> types;
    if (wanted instanceof ArrayType array && stored.kind() == Kind.ARRAY) {
      types = List.of(array.elementType());
    } else if (wanted instanceof MapType map && stored.kind() == Kind.MAP) {
      types = List.of(map.keyType(), map.valueType());
    } else {
      UnaryOperator<Object> convert = conversion(field, wanted, stored.kind());
      return (value, vector) -> appendPlain(convert.apply(value), vector);
    }
    for (int at = 0; at < types.size(); at++) {
      parts.add(copier(field.children().get(at), types.get(at), stored.children().get(at)));
    }
    return (value, vector) -> {
      vector.appendArray(((Collection<?>) value).size());
      ((Collection<?>) value).forEach(item -> appendParts(parts, item, vector));
    };
  }

  /** Neither format shreds one. Spark's vector has the value first. */
  private Copier variantCopier(TableField field, Column stored) {
    List<Copier> parts = new ArrayList<>();
    for (String name : List.of("value", "metadata")) {
      Column part =
          stored.children().stream()
              .filter(each -> each.name().equals(name) && each.kind() == Kind.BYTES)
              .findFirst()
              .orElseThrow(() -> mismatch(field));
      used.set(part.index());
      parts.add((value, vector) -> appendPlain(part.valueIn().apply(value), vector));
    }
    return structOf(parts);
  }

  private static Copier structOf(List<Copier> parts) {
    return (value, vector) -> {
      vector.appendStruct(false);
      appendParts(parts, value, vector);
    };
  }

  private static void appendParts(List<Copier> parts, Object from, WritableColumnVector vector) {
    for (int at = 0; at < parts.size(); at++) {
      parts.get(at).append(from, vector.getChild(at));
    }
  }

  /** To the class that Spark's rows have for the type. */
  private UnaryOperator<Object> conversion(TableField field, DataType wanted, Kind stored) {
    boolean isTimestamp = field.is("timestamp") || field.is("timestamp_ntz");
    if (stored == Kind.NULL || stored == Kind.BOOLEAN && field.is("boolean")) {
      return value -> value;
    } else if (stored == Kind.INTEGER && field.is("int")
        || stored == Kind.DAYS && field.is("date")) {
      return value -> Math.toIntExact(((Number) value).longValue());
    } else if (stored == Kind.INTEGER && field.is("bigint")
        || stored == Kind.MICROSECONDS && isTimestamp) {
      return value -> ((Number) value).longValue();
    } else if (stored == Kind.DAYS && isTimestamp) {
      return value -> Math.multiplyExact(((Number) value).longValue(), MICROSECONDS_PER_DAY);
    } else if (stored == Kind.FLOATING && field.is("float")) {
      return value -> ((Number) value).floatValue();
    } else if (stored == Kind.FLOATING && field.is("double")) {
      return value -> ((Number) value).doubleValue();
    } else if (stored == Kind.DECIMAL && wanted instanceof DecimalType type) {
      return value ->
          Decimal.apply(
              ((BigDecimal) value).setScale(type.scale()), type.precision(), type.scale());
    } else if (stored == Kind.BYTES && field.is("uuid")) {
      return value ->
          ((byte[]) value).length == UUID_BYTES ? Values.uuidText((byte[]) value) : value;
    } else if (stored == Kind.BYTES
        && (field.is("string") || field.is("binary") || field.is("fixed"))) {
      return value -> value;
    }
    throw mismatch(field);
  }

  private LakegateException mismatch(TableField field) {
    return new LakegateException(
        "TABLE_CORRUPT",
        slice.path() + " stores " + field.name() + " in a type that is not " + field.type());
  }

  /** A primitive, or null. */
  private static void appendPlain(Object value, WritableColumnVector vector) {
    if (value == null) {
      if (vector.dataType() instanceof StructType || vector.dataType() instanceof VariantType) {
        vector.appendStruct(true);
      } else {
        vector.appendNull();
      }
    } else if (value instanceof Long number) {
      vector.appendLong(number);
    } else if (value instanceof Integer number) {
      vector.appendInt(number);
    } else if (value instanceof Double number) {
      vector.appendDouble(number);
    } else if (value instanceof Float number) {
      vector.appendFloat(number);
    } else if (value instanceof Boolean flag) {
      vector.appendBoolean(flag);
    } else if (value instanceof Decimal number) {
      vector.putDecimal(
          vector.appendNotNull(), number, ((DecimalType) vector.dataType()).precision());
    } else {
      byte[] bytes = value instanceof UTF8String text ? text.getBytes() : (byte[]) value;
      vector.appendByteArray(bytes, 0, bytes.length);
    }
  }
}
