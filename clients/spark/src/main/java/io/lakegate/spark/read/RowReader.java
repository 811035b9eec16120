package io.lakegate.spark.read;

import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.TableField;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.sql.execution.vectorized.OnHeapColumnVector;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.roaringbitmap.RoaringBitmap;

/** The live rows of one slice of an ORC or Avro file, in batches of the table's columns. */
final class RowReader implements ReaderFactory.Batches {
  private final ReaderFactory scan;
  private final FileSlice slice;
  private final RowFile file;
  private final RowProjection projection;
  private final RoaringBitmap deleted = new RoaringBitmap();
  private final List<RowProjection.Copier> copiers;
  private final OnHeapColumnVector[] vectors;
  private final ColumnarBatch batch;
  private boolean hasEnded;

  RowReader(ReaderFactory scan, FileSlice slice, RowFile file) throws IOException {
    this.scan = scan;
    this.slice = slice;
    this.file = file;
    if (slice.deleted().length > 0) {
      deleted.deserialize(ByteBuffer.wrap(slice.deleted()));
    }
    projection = new RowProjection(scan.layout(), slice, file.columns());
    copiers = Arrays.stream(scan.schema().fields()).map(this::plan).toList();
    file.start(projection.used());
    vectors = OnHeapColumnVector.allocateColumns(scan.batchRows(), scan.schema());
    batch = new ColumnarBatch(vectors);
  }

  @Override
  public ColumnarBatch next() throws IOException {
    Arrays.stream(vectors).forEach(OnHeapColumnVector::reset);
    int count = 0;
    while (count < scan.batchRows() && !hasEnded) {
      Object row = file.nextRow();
      hasEnded = row == null;
      if (!hasEnded && !deleted.contains((int) file.position())) {
        for (int at = 0; at < vectors.length; at++) {
          copiers.get(at).append(row, vectors[at]);
        }
        count++;
      }
    }
    batch.setNumRows(count);
    return count == 0 ? null : batch;
  }

  private RowProjection.Copier plan(StructField wanted) {
    FileLayout layout = scan.layout();
    TableField column = TableField.named(layout.columns(), wanted.name()).orElse(null);
    if (column != null) {
      return projection.column(column, wanted.dataType());
    } else if (wanted.name().equals(layout.fileColumn())) {
      byte[] path = slice.path().getBytes(StandardCharsets.UTF_8);
      return (row, vector) -> vector.appendByteArray(path, 0, path.length);
    } else if (wanted.name().equals(layout.positionColumn())) {
      return (row, vector) -> vector.appendLong(file.position());
    }
    RowFile.Column stored = projection.find(layout.rowId()).orElse(null);
    return (row, vector) -> {
      if (stored != null && stored.valueIn().apply(row) instanceof Number id) {
        vector.appendLong(id.longValue());
      } else if (slice.firstRowId() != null) {
        vector.appendLong(slice.firstRowId() + file.position());
      } else {
        vector.appendNull();
      }
    };
  }
}
