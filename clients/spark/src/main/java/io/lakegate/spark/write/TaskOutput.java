package io.lakegate.spark.write;

import com.google.protobuf.ByteString;
import io.lakegate.spark.table.FileLayout;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import lakegate.v1.Commit.ColumnStatistics;
import lakegate.v1.Commit.DeleteRows;
import lakegate.v1.Commit.Fragment;
import lakegate.v1.Commit.NewFile;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.roaringbitmap.RoaringBitmap;

/**
 * What tasks have done. Spark passes on that of one try of each task, and only those reach the
 * commit.
 *
 * @param deleted the positions to delete, by file
 */
record TaskOutput(List<DataFile> files, Map<String, RoaringBitmap> deleted)
    implements WriterCommitMessage {
  /** {@code partitionValues} is null if the server must find them in the rows. */
  record DataFile(ParquetFile.Written written, Map<String, String> partitionValues)
      implements Serializable {}

  /** A task that failed has left null. */
  static TaskOutput of(WriterCommitMessage[] messages) {
    TaskOutput all = new TaskOutput(new ArrayList<>(), new TreeMap<>());
    for (WriterCommitMessage message : messages) {
      if (message instanceof TaskOutput each) {
        all.files.addAll(each.files);
        each.deleted.forEach(
            (path, positions) ->
                all.deleted.computeIfAbsent(path, unused -> new RoaringBitmap()).or(positions));
      }
    }
    return all;
  }

  List<String> paths() {
    return files.stream().map(file -> file.written.path()).toList();
  }

  List<NewFile> newFiles(FileLayout layout) {
    return files.stream().map(file -> describe(file, layout)).toList();
  }

  List<Fragment> fragments(FileLayout layout) {
    List<Fragment> fragments = new ArrayList<>();
    newFiles(layout).forEach(file -> fragments.add(Fragment.newBuilder().setAddFile(file).build()));
    deleted.forEach(
        (path, positions) -> {
          positions.runOptimize();
          ByteBuffer bitmap = ByteBuffer.allocate(positions.serializedSizeInBytes());
          positions.serialize(bitmap);
          DeleteRows.Builder rows =
              DeleteRows.newBuilder().setPath(path).setBitmap(ByteString.copyFrom(bitmap.array()));
          fragments.add(Fragment.newBuilder().setDeleteRows(rows).build());
        });
    return fragments;
  }

  private static NewFile describe(DataFile file, FileLayout layout) {
    ParquetFile.Written written = file.written;
    NewFile.Builder described = NewFile.newBuilder().setPath(written.path());
    if (file.partitionValues == null) {
      return described.build();
    }
    written
        .nanCounts()
        .forEach(
            (path, count) ->
                described.putStatistics(
                    path, ColumnStatistics.newBuilder().setNanCount(count).build()));
    return described
        .setSizeBytes(written.sizeBytes())
        .setRowCount(written.rowCount())
        .setTrustFooter(true)
        .setPartitionSpecId(layout.specId())
        .putAllPartitionValues(file.partitionValues)
        .build();
  }
}
