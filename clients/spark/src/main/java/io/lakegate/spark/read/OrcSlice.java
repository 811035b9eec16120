package io.lakegate.spark.read;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.exec.vector.BytesColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.ColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.DecimalColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.DoubleColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.ListColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.LongColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.MapColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.MultiValuedColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.StructColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.TimestampColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatch;
import org.apache.orc.OrcFile;
import org.apache.orc.Reader;
import org.apache.orc.RecordReader;
import org.apache.orc.StripeInformation;
import org.apache.orc.TypeDescription;

/** The stripes that start in a slice. A row, or a struct, is its index in the batch's vectors. */
final class OrcSlice implements RowFile {
  private final Reader reader;
  private final FileSlice slice;
  private final VectorizedRowBatch batch;
  private RecordReader rows;
  private long nextPosition;
  private int row;

  OrcSlice(Configuration conf, Path path, FileSlice slice) throws IOException {
    var options =
        OrcFile.readerOptions(conf).useUTCTimestamp(true).convertToProlepticGregorian(false);
    reader = OrcFile.createReader(path, options);
    this.slice = slice;
    batch = reader.getSchema().createRowBatch();
  }

  @Override
  public List<Column> columns() {
    return childrenOf(reader.getSchema(), batch.cols);
  }

  @Override
  public void start(BitSet used) throws IOException {
    boolean[] included = new boolean[reader.getSchema().getMaximumId() + 1];
    used.stream().forEach(index -> included[index] = true);
    included[0] = true;
    long length = slice.isLast() ? Long.MAX_VALUE - slice.start() : slice.length();
    rows = reader.rows(reader.options().include(included).range(slice.start(), length));
    nextPosition =
        reader.getStripes().stream()
            .filter(stripe -> stripe.getOffset() < slice.start())
            .mapToLong(StripeInformation::getNumberOfRows)
            .sum();
  }

  @Override
  public Object nextRow() throws IOException {
    if (row == batch.size) {
      row = 0;
      if (!rows.nextBatch(batch)) {
        return null;
      }
    }
    nextPosition++;
    return row++;
  }

  @Override
  public long position() {
    return nextPosition - 1;
  }

  @Override
  public void close() throws IOException {
    try (reader) {
      if (rows != null) {
        rows.close();
      }
    }
  }

  private static List<Column> childrenOf(TypeDescription type, ColumnVector... vectors) {
    boolean isStruct = type.getCategory() == TypeDescription.Category.STRUCT;
    List<Column> children = new ArrayList<>();
    for (int at = 0; at < vectors.length; at++) {
      String name = isStruct ? type.getFieldNames().get(at) : "";
      children.add(columnOf(name, type.getChildren().get(at), vectors[at]));
    }
    return children;
  }

  private static Column columnOf(String name, TypeDescription type, ColumnVector vector) {
    String id = type.getAttributeValue("iceberg.id");
    List<Column> children = List.of();
    if (vector instanceof StructColumnVector struct) {
      children = childrenOf(type, struct.fields);
    } else if (vector instanceof ListColumnVector list) {
      children = childrenOf(type, list.child);
    } else if (vector instanceof MapColumnVector map) {
      children = childrenOf(type, map.keys, map.values);
    }
    Kind kind = kindOf(type);
    IntFunction<Object> value = valuesOf(kind, vector);
    return new Column(
        name,
        id == null ? null : Integer.valueOf(id),
        type.getId(),
        kind,
        children,
        index -> {
          int at = vector.isRepeating ? 0 : (Integer) index;
          if (!vector.noNulls && vector.isNull[at]) {
            return null;
          }
          return kind == Kind.STRUCT ? index : value.apply(at);
        });
  }

  private static Kind kindOf(TypeDescription type) {
    return switch (type.getCategory()) {
      case BOOLEAN -> Kind.BOOLEAN;
      case BYTE, SHORT, INT, LONG -> Kind.INTEGER;
      case FLOAT, DOUBLE -> Kind.FLOATING;
      case DATE -> Kind.DAYS;
      case TIMESTAMP, TIMESTAMP_INSTANT -> Kind.MICROSECONDS;
      case DECIMAL -> Kind.DECIMAL;
      case STRING, VARCHAR, CHAR, BINARY -> Kind.BYTES;
      case STRUCT -> Kind.STRUCT;
      case LIST -> Kind.ARRAY;
      case MAP -> Kind.MAP;
      default -> Kind.UNREADABLE;
    };
  }

  private static IntFunction<Object> valuesOf(Kind kind, ColumnVector vector) {
    if (vector instanceof LongColumnVector longs) {
      return kind == Kind.BOOLEAN ? at -> longs.vector[at] != 0 : at -> longs.vector[at];
    } else if (vector instanceof DoubleColumnVector doubles) {
      return at -> doubles.vector[at];
    } else if (vector instanceof TimestampColumnVector times) {
      return at -> Math.floorDiv(times.time[at], 1000) * 1_000_000 + times.nanos[at] / 1000;
    } else if (vector instanceof DecimalColumnVector decimals) {
      return at -> decimals.vector[at].getHiveDecimal().bigDecimalValue();
    } else if (vector instanceof BytesColumnVector bytes) {
      return at ->
          bytes.length[at] == 0
              ? new byte[0]
              : Arrays.copyOfRange(
                  bytes.vector[at], bytes.start[at], bytes.start[at] + bytes.length[at]);
    } else if (vector instanceof MultiValuedColumnVector lists) {
      return at ->
          IntStream.range((int) lists.offsets[at], (int) (lists.offsets[at] + lists.lengths[at]))
              .boxed()
              .toList();
    }
    return at -> at;
  }
}
