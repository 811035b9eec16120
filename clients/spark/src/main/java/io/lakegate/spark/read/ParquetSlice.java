package io.lakegate.spark.read;

import static io.lakegate.spark.table.Seqs.list;

import io.lakegate.spark.table.TableFiles;
import java.io.Closeable;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.mapreduce.task.TaskAttemptContextImpl;
import org.apache.parquet.HadoopReadOptions;
import org.apache.parquet.filter2.predicate.FilterApi;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.ParquetInputFormat;
import org.apache.parquet.hadoop.metadata.FileMetaData;
import org.apache.parquet.hadoop.metadata.ParquetMetadata;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.io.SeekableInputStream;
import org.apache.parquet.schema.MessageType;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.util.RebaseDateTime.RebaseSpec;
import org.apache.spark.sql.execution.datasources.DataSourceStrategy$;
import org.apache.spark.sql.execution.datasources.DataSourceUtils;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFilters;
import org.apache.spark.sql.execution.datasources.parquet.ParquetReadSupport;
import org.apache.spark.sql.execution.datasources.parquet.VectorizedParquetRecordReader;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.StructType;
import scala.Option;

/** Spark's own columnar reader, on a slice whose footer is read before the columns are chosen. */
final class ParquetSlice implements Closeable {
  private static final int MAX_LISTED_VALUES = 10;

  private final JobConf conf;
  private final FileSplit split;
  private final HadoopInputFile file;
  private final SeekableInputStream stream;
  private ParquetMetadata footer;
  private VectorizedParquetRecordReader reader;

  /** {@code conf} comes from {@link #settingsFor}, and serves one slice at a time. */
  ParquetSlice(JobConf conf, Path path, FileSlice slice) throws IOException {
    this.conf = conf;
    file = HadoopInputFile.fromPath(path, conf);
    long length = slice.isLast() ? Math.max(file.getLength() - slice.start(), 0) : slice.length();
    split = new FileSplit(path, slice.start(), length, new String[0]);
    stream = file.newStream();
  }

  /** A table's files mean the same whatever the session says about Parquet. */
  static JobConf settingsFor(TableFiles files) {
    JobConf conf = new JobConf(files.conf());
    conf.set(ParquetInputFormat.READ_SUPPORT_CLASS, ParquetReadSupport.class.getName());
    conf.setBoolean(SQLConf.CASE_SENSITIVE().key(), true);
    conf.setBoolean(SQLConf.PARQUET_INT96_AS_TIMESTAMP().key(), true);
    conf.setBoolean(SQLConf.PARQUET_INFER_TIMESTAMP_NTZ_ENABLED().key(), true);
    conf.setBoolean(SQLConf.PARQUET_BINARY_AS_STRING().key(), false);
    conf.setBoolean(SQLConf.PARQUET_FIELD_ID_READ_ENABLED().key(), false);
    conf.setBoolean(SQLConf.PARQUET_READER_RESPECT_UNKNOWN_TYPE_ANNOTATION().key(), false);
    conf.setBoolean(SQLConf.LEGACY_PARQUET_NANOS_AS_LONG().key(), false);
    conf.setBoolean(SQLConf.LEGACY_PARQUET_RETURN_NULL_STRUCT_IF_ALL_FIELDS_MISSING().key(), false);
    return conf;
  }

  MessageType readSchema() throws IOException {
    var options =
        HadoopReadOptions.builder(conf, split.getPath())
            .withRange(split.getStart(), split.getStart() + split.getLength());
    conf.unset(ParquetInputFormat.FILTER_PREDICATE);
    footer = ParquetFileReader.readFooter(file, options.build(), stream);
    return footer.getFileMetaData().getSchema();
  }

  /**
   * {@code wanted} and {@code filters} go by the file's names. Only Delta's readers know Spark's
   * legacy calendar.
   */
  VectorizedParquetRecordReader start(
      MessageType schema,
      StructType wanted,
      List<Expression> filters,
      boolean isDelta,
      int batchRows)
      throws IOException {
    FileMetaData metadata = footer.getFileMetaData();
    Map<String, String> marks = isDelta ? metadata.getKeyValueMetaData() : Map.of();
    RebaseSpec dates = DataSourceUtils.datetimeRebaseSpec(marks::get, "CORRECTED");
    RebaseSpec int96 = DataSourceUtils.int96RebaseSpec(marks::get, "CORRECTED");
    ParquetFilters skipping =
        new ParquetFilters(schema, true, true, true, true, MAX_LISTED_VALUES, true, dates);
    filters.stream()
        .flatMap(
            filter ->
                list(
                    DataSourceStrategy$.MODULE$
                        .translateFilter(filter, true)
                        .flatMap(skipping::createFilter)
                        .toList())
                    .stream())
        .reduce(FilterApi::and)
        .ifPresent(predicate -> ParquetInputFormat.setFilterPredicate(conf, predicate));
    conf.set(ParquetReadSupport.SPARK_ROW_REQUESTED_SCHEMA(), wanted.json());
    var described =
        new FileMetaData(schema, metadata.getKeyValueMetaData(), metadata.getCreatedBy());
    reader =
        new VectorizedParquetRecordReader(
            null,
            dates.mode().toString(),
            dates.timeZone(),
            int96.mode().toString(),
            int96.timeZone(),
            false,
            batchRows);
    try {
      reader.initialize(
          split,
          new TaskAttemptContextImpl(conf, new TaskAttemptID()),
          Option.apply(file),
          Option.apply(stream),
          Option.apply(new ParquetMetadata(described, footer.getBlocks())));
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException();
    }
    reader.initBatch(new StructType(), InternalRow.empty());
    return reader;
  }

  @Override
  public void close() throws IOException {
    try (stream) {
      if (reader != null) {
        reader.close();
      }
    }
  }
}
