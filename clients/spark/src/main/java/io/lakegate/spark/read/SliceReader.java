package io.lakegate.spark.read;

import static io.lakegate.spark.table.Seqs.list;

import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.TableField;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.parquet.schema.Type;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat;
import org.apache.spark.sql.execution.datasources.parquet.VectorizedParquetRecordReader;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.unsafe.types.UTF8String;
import org.roaringbitmap.RoaringBitmap;
import scala.PartialFunction;

/** The live rows of one slice, in batches of the table's columns. */
final class SliceReader implements ReaderFactory.Batches {
  private final FileLayout layout;
  private final FileSlice slice;
  private final StoredSchema schema;
  private final Projection projection;
  private final RoaringBitmap deleted = new RoaringBitmap();
  private final List<StructField> asked = new ArrayList<>();

  /** The file's names for the columns that it stores as Spark sees them, by the table's names. */
  private final Map<String, String> plainColumns = new HashMap<>();

  private final VectorizedParquetRecordReader reader;
  private final ColumnarBatch whole;
  private final ColumnarBatch thinned;
  private final int[] liveRows;
  private final Supplier<ColumnVector> positions;

  SliceReader(ReaderFactory scan, FileSlice slice, ParquetSlice file) throws IOException {
    layout = scan.layout();
    this.slice = slice;
    schema = new StoredSchema(file.readSchema(), layout.findsColumnsById());
    projection = new Projection(schema, slice.constants());
    if (slice.deleted().length > 0) {
      deleted.deserialize(ByteBuffer.wrap(slice.deleted()));
    }
    positions = ask(ParquetFileFormat.ROW_INDEX_TEMPORARY_COLUMN_NAME(), DataTypes.LongType);
    List<Supplier<ColumnVector>> columns =
        Arrays.stream(scan.schema().fields()).map(this::plan).toList();
    List<Expression> filters =
        scan.filters().stream().filter(this::isOnPlainColumns).map(this::withStoredNames).toList();
    reader =
        file.start(
            schema.forSpark(),
            DataTypes.createStructType(asked),
            filters,
            layout.isDelta(),
            scan.batchRows());

    liveRows = new int[scan.batchRows()];
    ColumnVector[] vectors = columns.stream().map(Supplier::get).toArray(ColumnVector[]::new);
    whole = new ColumnarBatch(vectors);
    thinned =
        new ColumnarBatch(
            Arrays.stream(vectors)
                .map(each -> new VectorView(each.dataType(), each, liveRows))
                .toArray(ColumnVector[]::new));
  }

  @Override
  public ColumnarBatch next() throws IOException {
    while (reader.nextBatch()) {
      int count = reader.resultBatch().numRows();
      ColumnVector places = positions.get();
      if (count > 0 && !deleted.intersects(places.getLong(0), places.getLong(count - 1) + 1)) {
        whole.setNumRows(count);
        return whole;
      }
      int live = 0;
      for (int row = 0; row < count; row++) {
        if (!deleted.contains((int) places.getLong(row))) {
          liveRows[live++] = row;
        }
      }
      if (live > 0) {
        thinned.setNumRows(live);
        return thinned;
      }
    }
    return null;
  }

  private Supplier<ColumnVector> ask(String name, DataType type) {
    int index = asked.size();
    asked.add(DataTypes.createStructField(name, type, true));
    return () -> reader.resultBatch().column(index);
  }

  private Supplier<ColumnVector> plan(StructField wanted) {
    TableField column = TableField.named(layout.columns(), wanted.name()).orElse(null);
    if (column != null) {
      return plan(column, wanted.dataType());
    } else if (wanted.name().equals(layout.fileColumn())) {
      return () -> Projection.constant(UTF8String.fromString(slice.path()), DataTypes.StringType);
    } else if (wanted.name().equals(layout.positionColumn())) {
      return positions;
    }
    Supplier<ColumnVector> stored = plan(layout.rowId(), DataTypes.LongType);
    return () ->
        slice.firstRowId() == null
            ? stored.get()
            : rowIds(stored.get(), positions.get(), slice.firstRowId());
  }

  private Supplier<ColumnVector> plan(TableField column, DataType wanted) {
    boolean isFixed = slice.constants().containsKey(column.id()) || column.is("void");
    Type stored = isFixed ? null : schema.column(column).orElse(null);
    if (stored == null) {
      return () -> projection.absent(column, wanted);
    }
    // Writers differ in what their bounds say of NaN.
    if (stored.isPrimitive() && !column.is("uuid") && !column.isFloating()) {
      plainColumns.put(column.name(), stored.getName());
    }
    Projection.Reading reading = projection.of(column, wanted, stored);
    Supplier<ColumnVector> vector = ask(stored.getName(), reading.stored());
    return () -> reading.view().apply(vector.get());
  }

  private static ColumnVector rowIds(ColumnVector stored, ColumnVector places, long first) {
    return new VectorView(DataTypes.LongType, places, null) {
      @Override
      public long getLong(int row) {
        return stored.isNullAt(row) ? first + places.getLong(row) : stored.getLong(row);
      }
    };
  }

  private boolean isOnPlainColumns(Expression filter) {
    return list(filter.references().toSeq()).stream()
        .allMatch(attribute -> plainColumns.containsKey(attribute.name()));
  }

  private Expression withStoredNames(Expression filter) {
    return filter.transformUp(
        PartialFunction.fromFunction(
            each ->
                each instanceof Attribute column
                    ? column.withName(plainColumns.get(column.name()))
                    : each));
  }
}
