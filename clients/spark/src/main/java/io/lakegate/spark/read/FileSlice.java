package io.lakegate.spark.read;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import lakegate.v1.TableOuterClass.FileFormat;
import lakegate.v1.TableOuterClass.PlannedFile;
import lakegate.v1.TableOuterClass.ResolvedFile;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.execution.datasources.FilePartition;

/**
 * The row groups of a data file whose middles lie in a range of its bytes.
 *
 * @param deleted the positions that deletes hide, as a Roaring bitmap; empty if there are none
 * @param constants the values that its partition fixes, by field id
 */
record FileSlice(
    String path,
    FileFormat format,
    long fileBytes,
    long start,
    long length,
    byte[] deleted,
    Map<Integer, String> constants,
    Long firstRowId)
    implements Serializable {

  /** Some writers have stated a wrong size, so the last slice goes to the true end. */
  boolean isLast() {
    return start + length >= fileBytes;
  }

  /** What one task reads. */
  record Group(List<FileSlice> slices) implements InputPartition {}

  /** Cuts and packs files by the session's settings for files, as Spark does its own. */
  static InputPartition[] groupsOf(List<PlannedFile> files) {
    SparkSession session = SparkSession.active();
    long openCost = session.sessionState().conf().filesOpenCostInBytes();
    long groupBytes =
        FilePartition.maxSplitBytes(
            session, () -> files.stream().mapToLong(file -> file.getSizeBytes() + openCost).sum());
    List<FileSlice> slices = new ArrayList<>();
    for (PlannedFile file : files) {
      ResolvedFile resolved = file.getResolved();
      Map<Integer, String> constants = new HashMap<>();
      resolved
          .getConstantsList()
          .forEach(each -> constants.put(each.getId(), each.hasValue() ? each.getValue() : null));
      byte[] deleted = resolved.getDeletedPositions().toByteArray();
      Long firstRowId = resolved.hasFirstRowId() ? resolved.getFirstRowId() : null;
      long size = file.getSizeBytes();
      // Only reading an Avro file from its start tells a row's position.
      long step = file.getFormat() == FileFormat.FILE_FORMAT_AVRO ? size : groupBytes;
      for (long start = 0; start < size; start += step) {
        slices.add(
            new FileSlice(
                file.getPath(),
                file.getFormat(),
                size,
                start,
                Math.min(step, size - start),
                deleted,
                constants,
                firstRowId));
      }
    }
    slices.sort(Comparator.comparingLong(FileSlice::length).reversed());
    List<Group> groups = new ArrayList<>();
    long filled = 0;
    for (FileSlice slice : slices) {
      if (groups.isEmpty() || filled + slice.length > groupBytes) {
        groups.add(new Group(new ArrayList<>()));
        filled = 0;
      }
      groups.get(groups.size() - 1).slices.add(slice);
      filled += slice.length + openCost;
    }
    return groups.toArray(InputPartition[]::new);
  }
}
