package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.read.TableScanBuilder;
import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.ForeignOptions;
import io.lakegate.spark.table.PartitionField;
import io.lakegate.spark.table.Snapshot;
import io.lakegate.spark.write.StreamWriter;
import io.lakegate.spark.write.TableWriteBuilder;
import io.lakegate.spark.write.Transaction;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import lakegate.v1.Commit.RowOperation;
import lakegate.v1.Statement.DeleteRequest;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.SupportsMetadataColumns;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsRowLevelOperations;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TruncatableTable;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperationBuilder;
import org.apache.spark.sql.connector.write.RowLevelOperationInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** One version of a Delta or Iceberg table, as Spark sees it. */
public class LakegateTable
    implements SupportsRead,
        SupportsWrite,
        SupportsRowLevelOperations,
        SupportsMetadataColumns,
        TruncatableTable {
  private static final Set<TableCapability> CAPABILITIES =
      Set.of(
          TableCapability.BATCH_READ,
          TableCapability.BATCH_WRITE,
          TableCapability.STREAMING_WRITE,
          TableCapability.TRUNCATE,
          TableCapability.OVERWRITE_BY_FILTER,
          TableCapability.OVERWRITE_DYNAMIC,
          TableCapability.AUTOMATIC_SCHEMA_EVOLUTION);

  private final String catalog;
  private final Snapshot snapshot;
  private final boolean isPast;
  private final Transaction transaction;

  /** By query id. Spark loads a stream's sink once for each run. */
  private final Map<String, StreamWriter> streams;

  private record Hidden(String name, DataType dataType, boolean isNullable, String comment)
      implements MetadataColumn {}

  /** With {@code isPast}, the query asked for this very version. */
  public LakegateTable(String catalog, Snapshot snapshot, boolean isPast) {
    this(catalog, snapshot, isPast, null, new ConcurrentHashMap<>());
  }

  private LakegateTable(
      String catalog,
      Snapshot snapshot,
      boolean isPast,
      Transaction transaction,
      Map<String, StreamWriter> streams) {
    this.catalog = catalog;
    this.snapshot = snapshot;
    this.isPast = isPast;
    this.transaction = transaction;
    this.streams = streams;
  }

  /** The table as a part of one statement, at that statement's version. */
  public LakegateTable within(Transaction statement, Snapshot version) {
    return new LakegateTable(catalog, version, false, statement, streams);
  }

  public Snapshot snapshot() {
    return snapshot;
  }

  public boolean isPast() {
    return isPast;
  }

  /** Null outside a statement that writes the table. */
  public Transaction transaction() {
    return transaction;
  }

  @Override
  public String name() {
    return catalog + "." + snapshot.name();
  }

  @Override
  public String id() {
    return snapshot.id();
  }

  /**
   * Spark loads a table that has one again before each query, which a statement's own must not be.
   */
  @Override
  public String version() {
    return transaction == null && !isPast ? Long.toString(snapshot.version()) : null;
  }

  @Override
  public Column[] columns() {
    return snapshot.described().getColumnsList().stream()
        .map(Schemas::columnOf)
        .toArray(Column[]::new);
  }

  @Override
  public MetadataColumn[] metadataColumns() {
    FileLayout layout = snapshot.layout();
    List<MetadataColumn> hidden = new ArrayList<>();
    hidden.add(
        new Hidden(
            layout.fileColumn(),
            DataTypes.StringType,
            false,
            "The row's file, relative to the table"));
    hidden.add(
        new Hidden(
            layout.positionColumn(), DataTypes.LongType, false, "The row's position in its file"));
    if (layout.rowId() != null) {
      hidden.add(
          new Hidden(layout.rowIdColumn(), DataTypes.LongType, true, "The id that the row keeps"));
    }
    return hidden.toArray(MetadataColumn[]::new);
  }

  @Override
  public Transform[] partitioning() {
    return snapshot.layout().activePartitionFields().stream()
        .map(PartitionField::declared)
        .toArray(Transform[]::new);
  }

  @Override
  public Map<String, String> properties() {
    Map<String, String> properties = new HashMap<>(snapshot.table().getPropertiesMap());
    properties.put(TableCatalog.PROP_PROVIDER, snapshot.layout().isDelta() ? "delta" : "iceberg");
    properties.put(TableCatalog.PROP_LOCATION, snapshot.layout().location());
    return properties;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return CAPABILITIES;
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return new TableScanBuilder(snapshot, options, null);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new TableWriteBuilder(
        transaction,
        info,
        RowOperation.ROW_OPERATION_UNSPECIFIED,
        () ->
            streams.computeIfAbsent(
                info.queryId(), queryId -> new StreamWriter(snapshot, queryId)));
  }

  @Override
  public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
    return () -> new RowStatement(info.command(), begin(true));
  }

  /** A new statement that writes the table. */
  public Transaction begin(boolean isFresh) {
    assertIsPresent();
    return new Transaction(snapshot, isFresh);
  }

  @Override
  public boolean truncateTable() {
    assertIsPresent();
    ForeignOptions.refuse(CaseInsensitiveStringMap.empty(), snapshot.layout());
    DeleteRequest.Builder request =
        DeleteRequest.newBuilder()
            .setTable(snapshot.name())
            .setTableId(id())
            .setWriter(snapshot.server().writerName())
            .setWhere("true");
    snapshot
        .server()
        .write(
            call -> {
              request.setRequestId(call.requestId());
              return call.statements()
                  .delete(
                      (call.firstSentAt() == null
                              ? request
                              : request.setFirstSentAt(call.firstSentAt()))
                          .build());
            });
    return true;
  }

  private void assertIsPresent() {
    if (isPast) {
      throw new LakegateException(
          "BAD_REQUEST", "an earlier version of " + name() + " cannot be written");
    }
  }

  /** Spark's cache serves a query from an equal table, so a statement's own equals no other. */
  @Override
  public boolean equals(Object other) {
    return other instanceof LakegateTable that
        && transaction == that.transaction
        && isPast == that.isPast
        && catalog.equals(that.catalog)
        && snapshot.table().equals(that.snapshot.table());
  }

  @Override
  public int hashCode() {
    return Objects.hash(id(), snapshot.version());
  }

  @Override
  public String toString() {
    return name();
  }
}
