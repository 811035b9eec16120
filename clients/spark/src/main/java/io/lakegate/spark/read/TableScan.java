package io.lakegate.spark.read;

import static io.lakegate.spark.table.Seqs.seq;

import io.lakegate.spark.table.Condition;
import io.lakegate.spark.table.PartitionField;
import io.lakegate.spark.table.Snapshot;
import io.lakegate.spark.table.TableFiles;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import lakegate.v1.TableOuterClass.PlanScanRequest;
import lakegate.v1.TableOuterClass.PlannedFile;
import lakegate.v1.TableOuterClass.ScanningEngine;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.In;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.types.DataTypeUtils;
import org.apache.spark.sql.catalyst.util.DateTimeUtils;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.connector.read.SupportsRuntimeV2Filtering;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.StructType;

/** The files of one version that may hold a query's rows. */
final class TableScan implements Batch, SupportsReportStatistics, SupportsRuntimeV2Filtering {
  private final Snapshot snapshot;
  private final StructType schema;
  private final List<Expression> filters;
  private final Condition where;
  private final WholeFiles skipped;
  private List<PlannedFile> files;

  private record Estimate(OptionalLong sizeInBytes, OptionalLong numRows) implements Statistics {}

  TableScan(Snapshot snapshot, StructType schema, List<Expression> filters, WholeFiles skipped) {
    this.snapshot = snapshot;
    this.schema = schema;
    this.filters = filters;
    this.skipped = skipped;
    where = Condition.of(filters, snapshot.layout());
  }

  @Override
  public StructType readSchema() {
    return schema;
  }

  @Override
  public String description() {
    return "Lakegate "
        + snapshot.name()
        + " version "
        + snapshot.version()
        + " where "
        + where.sql();
  }

  @Override
  public Batch toBatch() {
    return this;
  }

  @Override
  public ColumnarSupportMode columnarSupportMode() {
    return ColumnarSupportMode.SUPPORTED;
  }

  @Override
  public InputPartition[] planInputPartitions() {
    return FileSlice.groupsOf(files());
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    List<Expression> usable =
        filters.stream()
            .filter(filter -> Condition.of(List.of(filter), snapshot.layout()).isExact())
            .toList();
    TableFiles folder = TableFiles.of(snapshot.layout().location());
    return new ReaderFactory(
        snapshot.layout(),
        folder,
        schema,
        usable,
        SQLConf.get().parquetVectorizedReaderBatchSize());
  }

  @Override
  public Statistics estimateStatistics() {
    if (files().stream().allMatch(PlannedFile::hasRowCount)) {
      long rows =
          files().stream().mapToLong(file -> file.getRowCount() - file.getDeletedRowCount()).sum();
      return new Estimate(
          OptionalLong.of(rows * Math.max(schema.defaultSize(), 1)), OptionalLong.of(rows));
    }
    return new Estimate(
        OptionalLong.of(files().stream().mapToLong(PlannedFile::getSizeBytes).sum()),
        OptionalLong.empty());
  }

  /** A join may name the partitions that it needs once it has run its other side. */
  @Override
  public NamedReference[] filterAttributes() {
    return snapshot.layout().activePartitionFields().stream()
        .filter(
            field ->
                field.path().size() == 1
                    && schema.getFieldIndex(field.path().get(0).name()).isDefined())
        .map(PartitionField::source)
        .distinct()
        .toArray(NamedReference[]::new);
  }

  @Override
  public synchronized void filter(Predicate[] predicates) {
    List<Expression> all = new ArrayList<>(filters);
    for (Predicate predicate : predicates) {
      var operands = predicate.children();
      if (predicate.name().equals("IN") && operands[0] instanceof NamedReference column) {
        List<Expression> values =
            Arrays.stream(operands, 1, operands.length)
                .map(each -> (org.apache.spark.sql.connector.expressions.Literal<?>) each)
                .<Expression>map(each -> new Literal(each.value(), each.dataType()))
                .toList();
        all.add(
            new In(DataTypeUtils.toAttribute(schema.apply(column.fieldNames()[0])), seq(values)));
      }
    }
    files = plan(Condition.of(all, snapshot.layout()));
  }

  private synchronized List<PlannedFile> files() {
    if (files == null) {
      files = plan(where);
      if (skipped != null && where.equals(skipped.condition())) {
        files.stream()
            .filter(file -> file.getResolved().getMatchesWholly())
            .forEach(file -> skipped.paths().add(file.getPath()));
        files.removeIf(file -> skipped.paths().contains(file.getPath()));
      }
    }
    return files;
  }

  private List<PlannedFile> plan(Condition condition) {
    boolean isUtc =
        DateTimeUtils.getZoneId(SQLConf.get().sessionLocalTimeZone())
            .normalized()
            .equals(ZoneOffset.UTC);
    PlanScanRequest request =
        PlanScanRequest.newBuilder()
            .setTable(snapshot.name())
            .setTableId(snapshot.id())
            .setVersion(snapshot.version())
            .setWhere(condition.sql())
            .setEngine(
                ScanningEngine.newBuilder()
                    .setLayoutKey(snapshot.described().getKey())
                    .setHasLocalTime(!isUtc)
                    .setReadsOrcAndAvro(true))
            .build();
    return snapshot
        .server()
        .ask(
            call -> {
              List<PlannedFile> found = new ArrayList<>();
              call.tables()
                  .planScan(request)
                  .forEachRemaining(reply -> found.addAll(reply.getFilesList()));
              return found;
            });
  }
}
