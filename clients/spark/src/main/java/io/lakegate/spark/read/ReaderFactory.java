package io.lakegate.spark.read;

import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.TableFiles;
import java.io.Closeable;
import java.io.IOException;
import java.util.Iterator;
import java.util.List;
import lakegate.v1.TableOuterClass.FileFormat;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.JobConf;
import org.apache.spark.rdd.InputFileBlockHolder;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/**
 * What an executor needs of a scan. {@code filters} only skip row groups and pages: Spark tests
 * each row.
 */
record ReaderFactory(
    FileLayout layout, TableFiles files, StructType schema, List<Expression> filters, int batchRows)
    implements PartitionReaderFactory {

  @Override
  public boolean supportColumnarReads(InputPartition partition) {
    return true;
  }

  @Override
  public PartitionReader<InternalRow> createReader(InputPartition partition) {
    throw new IllegalStateException("Lakegate's tables are read in batches");
  }

  @Override
  public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
    return new GroupReader(
        this, ((FileSlice.Group) partition).slices().iterator(), ParquetSlice.settingsFor(files));
  }

  /** The live rows of one slice. */
  interface Batches {
    /** Null at the end. The batch is reused. */
    ColumnarBatch next() throws IOException;
  }

  /** Reads one slice after another. */
  private static final class GroupReader implements PartitionReader<ColumnarBatch> {
    private final ReaderFactory scan;
    private final Iterator<FileSlice> slices;
    private final JobConf conf;
    private Closeable file;
    private Batches reader;
    private ColumnarBatch batch;

    GroupReader(ReaderFactory scan, Iterator<FileSlice> slices, JobConf conf) {
      this.scan = scan;
      this.slices = slices;
      this.conf = conf;
    }

    @Override
    public boolean next() throws IOException {
      batch = reader == null ? null : reader.next();
      while (batch == null && slices.hasNext()) {
        close();
        FileSlice slice = slices.next();
        Path path = scan.files.resolve(slice.path());
        InputFileBlockHolder.set(path.toUri().toString(), slice.start(), slice.length());
        reader = open(path, slice);
        batch = reader.next();
      }
      return batch != null;
    }

    private Batches open(Path path, FileSlice slice) throws IOException {
      if (slice.format() == FileFormat.FILE_FORMAT_UNSPECIFIED) {
        ParquetSlice parquet = new ParquetSlice(conf, path, slice);
        file = parquet;
        return new SliceReader(scan, slice, parquet);
      }
      RowFile rows =
          slice.format() == FileFormat.FILE_FORMAT_ORC
              ? new OrcSlice(conf, path, slice)
              : new AvroSlice(conf, path);
      file = rows;
      return new RowReader(scan, slice, rows);
    }

    @Override
    public ColumnarBatch get() {
      return batch;
    }

    @Override
    public void close() throws IOException {
      Closeable open = file;
      file = null;
      reader = null;
      if (open != null) {
        open.close();
      }
    }
  }
}
