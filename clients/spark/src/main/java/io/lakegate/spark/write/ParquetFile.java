package io.lakegate.spark.write;

import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.TableFiles;
import java.io.IOException;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.hadoop.ParquetFileWriter;
import org.apache.parquet.hadoop.ParquetWriter;
import org.apache.parquet.hadoop.api.WriteSupport;
import org.apache.parquet.io.OutputFile;
import org.apache.spark.sql.catalyst.InternalRow;
import org.slf4j.LoggerFactory;

/** One new file in a table's folder. Its name is unique, so two tries of a task never meet. */
final class ParquetFile {
  private final TableFiles files;
  private final String path;
  private final RowEncoder encoder;
  private final ParquetWriter<InternalRow> writer;
  private long rowCount;

  record Written(String path, long sizeBytes, long rowCount, Map<String, Long> nanCounts)
      implements Serializable {}

  /** {@code folder} lies below the table's folder for data, and may be empty. */
  ParquetFile(
      FileLayout layout,
      TableFiles files,
      String folder,
      List<TableField> fields,
      List<TableField> stored)
      throws IOException {
    this.files = files;
    path =
        Stream.of(layout.dataFolder(), folder, "spark-" + UUID.randomUUID() + ".parquet")
            .filter(part -> !part.isEmpty())
            .collect(Collectors.joining("/"));
    encoder = new RowEncoder(fields, stored);
    writer =
        new Builder(files.create(path), encoder)
            .withConf(files.conf())
            .withCompressionCodec(layout.compression())
            // The name is new, so asking the store whether it is taken would only cost time.
            .withWriteMode(ParquetFileWriter.Mode.OVERWRITE)
            .build();
  }

  void write(InternalRow row) throws IOException {
    writer.write(row);
    rowCount++;
  }

  long rowCount() {
    return rowCount;
  }

  long bytesSoFar() {
    return writer.getDataSize();
  }

  Written finish() throws IOException {
    writer.close();
    return new Written(path, files.sizeOf(path), rowCount, encoder.nanCounts());
  }

  void discard() {
    try {
      writer.close();
    } catch (IOException | RuntimeException error) {
      LoggerFactory.getLogger(ParquetFile.class)
          .debug("The abandoned file {} did not close", path, error);
    }
    files.discard(List.of(path));
  }

  private static final class Builder extends ParquetWriter.Builder<InternalRow, Builder> {
    private final RowEncoder encoder;

    Builder(OutputFile file, RowEncoder encoder) {
      super(file);
      this.encoder = encoder;
    }

    @Override
    protected Builder self() {
      return this;
    }

    @Override
    protected WriteSupport<InternalRow> getWriteSupport(Configuration unused) {
      return encoder;
    }
  }
}
