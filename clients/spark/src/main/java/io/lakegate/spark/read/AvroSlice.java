package io.lakegate.spark.read;

import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.apache.avro.Schema;
import org.apache.avro.file.DataFileStream;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericFixed;
import org.apache.avro.generic.IndexedRecord;
import org.apache.avro.util.Utf8;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.Path;

/** A whole Avro file, as the library's generic records. */
final class AvroSlice implements RowFile {
  /** Deeper than any table's schema, so that a recursive one ends. */
  private static final int MAX_DEPTH = 120;

  private final DataFileStream<Object> rows;
  private long position = -1;

  AvroSlice(Configuration conf, Path path) throws IOException {
    FSDataInputStream stream = path.getFileSystem(conf).open(path);
    try {
      rows = new DataFileStream<>(stream, new GenericDatumReader<>());
    } catch (IOException | RuntimeException failure) {
      stream.close();
      throw failure;
    }
  }

  @Override
  public List<Column> columns() {
    return membersOf(rows.getSchema(), 0);
  }

  @Override
  public void start(BitSet used) {}

  @Override
  public Object nextRow() {
    position++;
    return rows.hasNext() ? rows.next() : null;
  }

  @Override
  public long position() {
    return position;
  }

  @Override
  public void close() throws IOException {
    rows.close();
  }

  private static List<Column> membersOf(Schema struct, int depth) {
    return struct.getFields().stream()
        .map(
            field ->
                columnOf(
                    field.name(),
                    (Integer) field.getObjectProp("field-id"),
                    field.schema(),
                    parent -> ((IndexedRecord) parent).get(field.pos()),
                    depth + 1))
        .toList();
  }

  private static Column columnOf(
      String name, Integer id, Schema declared, UnaryOperator<Object> datumIn, int depth) {
    List<Schema> branches =
        declared.isUnion()
            ? declared.getTypes().stream().filter(each -> !each.isNullable()).toList()
            : List.of(declared);
    Schema schema = branches.size() == 1 ? branches.get(0) : declared;
    Kind kind = depth > MAX_DEPTH ? Kind.UNREADABLE : kindOf(schema);
    UnaryOperator<Object> convert = conversionOf(schema, kind);
    return new Column(
        name,
        id,
        0,
        kind,
        childrenOf(schema, kind, depth),
        parent -> {
          Object datum = datumIn.apply(parent);
          return datum == null ? null : convert.apply(datum);
        });
  }

  private static List<Column> childrenOf(Schema schema, Kind kind, int depth) {
    if (kind == Kind.STRUCT) {
      return membersOf(schema, depth);
    } else if (kind == Kind.ARRAY) {
      return List.of(columnOf("", null, schema.getElementType(), item -> item, depth + 1));
    } else if (kind != Kind.MAP) {
      return List.of();
    } else if (schema.getType() == Schema.Type.ARRAY) {
      return membersOf(schema.getElementType(), depth);
    }
    Schema key = Schema.create(Schema.Type.STRING);
    Schema value = schema.getValueType();
    return List.of(
        columnOf("", null, key, entry -> ((Map.Entry<?, ?>) entry).getKey(), depth + 1),
        columnOf("", null, value, entry -> ((Map.Entry<?, ?>) entry).getValue(), depth + 1));
  }

  private static String logicalTypeOf(Schema schema) {
    return String.valueOf(schema.getProp("logicalType")).replace("local-", "");
  }

  private static Kind kindOf(Schema schema) {
    String logical = logicalTypeOf(schema);
    return switch (schema.getType()) {
      case NULL -> Kind.NULL;
      case BOOLEAN -> Kind.BOOLEAN;
      case INT -> logical.equals("date") ? Kind.DAYS : Kind.INTEGER;
      case LONG -> logical.matches("timestamp-m.*") ? Kind.MICROSECONDS : Kind.INTEGER;
      case FLOAT, DOUBLE -> Kind.FLOATING;
      case BYTES, FIXED -> logical.equals("decimal") ? Kind.DECIMAL : Kind.BYTES;
      case STRING, ENUM -> Kind.BYTES;
      case RECORD -> Kind.STRUCT;
      case ARRAY -> logical.equals("map") ? Kind.MAP : Kind.ARRAY;
      case MAP -> Kind.MAP;
      default -> Kind.UNREADABLE;
    };
  }

  private static UnaryOperator<Object> conversionOf(Schema schema, Kind kind) {
    if (kind == Kind.BYTES) {
      return AvroSlice::bytesOf;
    } else if (kind == Kind.DECIMAL) {
      int scale = schema.getObjectProp("scale") instanceof Integer stated ? stated : 0;
      return datum -> new BigDecimal(new BigInteger(bytesOf(datum)), scale);
    } else if (kind == Kind.MICROSECONDS && logicalTypeOf(schema).endsWith("millis")) {
      return datum -> Math.multiplyExact((Long) datum, 1000L);
    }
    return schema.getType() == Schema.Type.MAP
        ? datum -> ((Map<?, ?>) datum).entrySet()
        : datum -> datum;
  }

  private static byte[] bytesOf(Object datum) {
    if (datum instanceof ByteBuffer buffer) {
      byte[] bytes = new byte[buffer.remaining()];
      buffer.duplicate().get(bytes);
      return bytes;
    } else if (datum instanceof Utf8 text) {
      return Arrays.copyOf(text.getBytes(), text.getByteLength());
    }
    return datum instanceof GenericFixed fixed
        ? fixed.bytes()
        : datum.toString().getBytes(StandardCharsets.UTF_8);
  }
}
