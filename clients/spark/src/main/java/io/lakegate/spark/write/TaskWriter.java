package io.lakegate.spark.write;

import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.PartitionField;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.TableFiles;
import io.lakegate.spark.table.Values;
import java.io.IOException;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.JoinedRow;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.unsafe.types.UTF8String;
import org.roaringbitmap.RoaringBitmap;

/**
 * One task's new rows and deleted positions. Rows come sorted by partition, so one file is open at
 * a time.
 */
final class TaskWriter implements DeltaWriter<InternalRow> {
  private static final String NULL_TEXT = "__HIVE_DEFAULT_PARTITION__";
  private static final InternalRow NO_ROW_ID = new GenericInternalRow(1);
  private static final int ROWS_BETWEEN_SIZE_CHECKS = 1_000;

  /** File systems allow 255 bytes a name. Folders are for people, so a long value is cut. */
  private static final int MAX_FOLDER_LENGTH = 200;

  private final Factory write;
  private final PartitionField[] partitionFields;
  private final List<TableField> fields;
  private final List<TableField> stored;
  private final TaskOutput output = new TaskOutput(new ArrayList<>(), new HashMap<>());
  private final Object[] partition;
  private final JoinedRow withRowId = new JoinedRow();
  private ParquetFile file;
  private UTF8String lastPath;
  private RoaringBitmap lastPositions;

  /** With {@code keepsRowIds}, an updated row's metadata is its id. */
  record Factory(FileLayout layout, TableFiles files, boolean keepsRowIds)
      implements DeltaWriterFactory, StreamingDataWriterFactory {
    @Override
    public DeltaWriter<InternalRow> createWriter(int partitionId, long taskId) {
      return new TaskWriter(this);
    }

    @Override
    public DeltaWriter<InternalRow> createWriter(int partitionId, long taskId, long epochId) {
      return new TaskWriter(this);
    }
  }

  private TaskWriter(Factory write) {
    this.write = write;
    FileLayout layout = write.layout;
    partitionFields = layout.partitionFields().toArray(PartitionField[]::new);
    partition = new Object[partitionFields.length];
    fields = new ArrayList<>(layout.columns());
    if (write.keepsRowIds) {
      fields.add(layout.rowId());
    }
    stored = new ArrayList<>(fields);
    stored.removeIf(field -> field.is("void"));
    if (!layout.storesPartitionColumns()) {
      layout.partitionFields().forEach(field -> stored.removeAll(field.path()));
    }
  }

  @Override
  public void insert(InternalRow row) throws IOException {
    add(row, NO_ROW_ID);
  }

  @Override
  public void update(InternalRow metadata, InternalRow id, InternalRow row) throws IOException {
    delete(metadata, id);
    add(row, metadata);
  }

  @Override
  public void delete(InternalRow metadata, InternalRow id) {
    UTF8String path = id.getUTF8String(0);
    if (!path.equals(lastPath)) {
      lastPath = path.copy();
      lastPositions =
          output.deleted().computeIfAbsent(path.toString(), unused -> new RoaringBitmap());
    }
    lastPositions.add(Math.toIntExact(id.getLong(1)));
  }

  private void add(InternalRow row, InternalRow rowId) throws IOException {
    for (int index = 0; index < partition.length; index++) {
      Object value = partitionFields[index].valueIn(row);
      if (!Objects.deepEquals(value, partition[index])) {
        finishFile();
        partition[index] =
            value instanceof byte[] bytes ? bytes.clone() : InternalRow.copyValue(value);
      }
    }
    if (file == null) {
      file = new ParquetFile(write.layout, write.files, folderOf(partitionTexts()), fields, stored);
    }
    file.write(write.keepsRowIds ? withRowId.apply(row, rowId) : row);
    if (file.rowCount() % ROWS_BETWEEN_SIZE_CHECKS == 0
        && file.bytesSoFar() >= write.layout.targetFileSizeBytes()) {
      finishFile();
    }
  }

  private void finishFile() throws IOException {
    if (file == null) {
      return;
    }
    // As text, this one string would pass for NULL.
    boolean isAmbiguous =
        write.layout.storesPartitionColumns()
            && Arrays.asList(partition).contains(UTF8String.fromString(NULL_TEXT));
    output
        .files()
        .add(new TaskOutput.DataFile(file.finish(), isAmbiguous ? null : partitionTexts()));
    file = null;
  }

  private Map<String, String> partitionTexts() {
    Map<String, String> texts = new LinkedHashMap<>();
    for (int index = 0; index < partition.length; index++) {
      PartitionField field = partitionFields[index];
      texts.put(
          field.name(),
          partition[index] == null
              ? NULL_TEXT
              : Values.format(partition[index], field.function().resultType()));
    }
    return texts;
  }

  private static String folderOf(Map<String, String> texts) {
    return texts.entrySet().stream()
        .map(entry -> escaped(entry.getKey()) + "=" + escaped(entry.getValue()))
        .map(name -> name.substring(0, Math.min(name.length(), MAX_FOLDER_LENGTH)))
        .collect(Collectors.joining("/"));
  }

  private static String escaped(String text) {
    return URLEncoder.encode(text, StandardCharsets.UTF_8).replace("+", "%20").replace("*", "%2A");
  }

  @Override
  public WriterCommitMessage commit() throws IOException {
    finishFile();
    return output;
  }

  @Override
  public void abort() {
    if (file != null) {
      file.discard();
      file = null;
    }
    write.files.discard(output.paths());
  }

  @Override
  public void close() {
    // Spark has called commit or abort.
  }
}
