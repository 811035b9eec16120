package io.lakegate.spark.table;

import java.io.Serializable;
import java.util.List;
import java.util.Locale;
import lakegate.v1.LayoutOuterClass.Layout;
import lakegate.v1.TableOuterClass.TableFormat;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;

/**
 * All that an executor needs to know of a table in order to read and write its files.
 *
 * @param rowId the hidden column that keeps a row's id, or null
 */
public record FileLayout(
    String location,
    boolean isDelta,
    List<TableField> columns,
    boolean findsColumnsById,
    int specId,
    List<PartitionField> partitionFields,
    boolean storesPartitionColumns,
    String dataFolder,
    CompressionCodecName compression,
    long targetFileSizeBytes,
    TableField rowId)
    implements Serializable {

  static FileLayout of(String location, TableFormat format, Layout layout) {
    List<TableField> columns = layout.getColumnsList().stream().map(TableField::of).toList();
    return new FileLayout(
        location,
        format == TableFormat.TABLE_FORMAT_DELTA,
        columns,
        layout.getFindsColumnsById(),
        layout.getPartitionSpecId(),
        layout.getPartitionFieldsList().stream()
            .map(field -> PartitionField.of(field, columns))
            .toList(),
        layout.getStoresPartitionColumns(),
        layout.getDataFolder(),
        CompressionCodecName.valueOf(layout.getCompression().toUpperCase(Locale.ROOT)),
        layout.getTargetFileSizeBytes(),
        layout.hasRowId() ? TableField.of(layout.getRowId()) : null);
  }

  /** Those that tell rows apart. */
  public List<PartitionField> activePartitionFields() {
    return partitionFields.stream().filter(field -> !field.is("void")).toList();
  }

  /** The name of a metadata column, which must be no column's. */
  public String hiddenName(String wanted) {
    boolean isTaken = columns.stream().anyMatch(column -> column.name().equalsIgnoreCase(wanted));
    return isTaken ? hiddenName("_" + wanted) : wanted;
  }

  public String fileColumn() {
    return hiddenName("_file");
  }

  public String positionColumn() {
    return hiddenName("_pos");
  }

  public String rowIdColumn() {
    return hiddenName("_row_id");
  }
}
