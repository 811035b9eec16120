package io.lakegate.spark.write;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.Condition;
import io.lakegate.spark.table.ForeignOptions;
import java.util.function.Supplier;
import lakegate.v1.Commit.RowOperation;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsDynamicOverwrite;
import org.apache.spark.sql.connector.write.SupportsOverwriteV2;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** Learns from Spark what kind of write it is. */
public final class TableWriteBuilder
    implements DeltaWriteBuilder, SupportsOverwriteV2, SupportsDynamicOverwrite {
  private final Transaction transaction;
  private final CaseInsensitiveStringMap options;
  private final Supplier<StreamWriter> stream;
  private Change.Kind kind;

  /** {@code transaction} is null if the extension has not seen the write. */
  public TableWriteBuilder(
      Transaction transaction,
      LogicalWriteInfo info,
      RowOperation operation,
      Supplier<StreamWriter> stream) {
    if (transaction == null) {
      throw Transaction.lacksExtension();
    }
    transaction.trace();
    ForeignOptions.refuse(info.options(), transaction.layout());
    transaction.target().assertWritable(operation);
    this.transaction = transaction;
    this.stream = stream;
    options = info.options();
    kind = new Change.Kind(operation, null, false);
  }

  /**
   * What a writer's options say of an overwrite, in Delta's words or Iceberg's: {@code static},
   * {@code dynamic} or null.
   */
  public static String overwriteModeIn(CaseInsensitiveStringMap options) {
    return options.getOrDefault("partitionOverwriteMode", options.get("overwrite-mode"));
  }

  /** Spark's predicates are less exact than the condition in the plan, so that one counts. */
  @Override
  public WriteBuilder overwrite(Predicate[] predicates) {
    Condition overwritten = transaction.trace().overwritten();
    if (!overwritten.isExact()) {
      throw LakegateException.unsupported(
          "this overwrite condition",
          "cannot be evaluated exactly; compare plain columns with constants");
    }
    if ("dynamic".equalsIgnoreCase(overwriteModeIn(options))
        && !transaction.layout().activePartitionFields().isEmpty()) {
      if (!overwritten.isAlwaysTrue()) {
        throw new LakegateException(
            "BAD_REQUEST", "an overwrite is dynamic or has a condition, but not both");
      }
      return overwriteDynamicPartitions();
    }
    kind = new Change.Kind(kind.operation(), overwritten, false);
    return this;
  }

  @Override
  public WriteBuilder overwriteDynamicPartitions() {
    boolean isStatic = "static".equalsIgnoreCase(overwriteModeIn(options));
    if (isStatic || options.containsKey("replaceWhere")) {
      throw new LakegateException(
          "BAD_REQUEST", "the overwrite is dynamic, which its options contradict");
    }
    // Delta's own connector empties a table without partitions even if there are no new rows.
    boolean replacesAll =
        transaction.layout().isDelta() && transaction.layout().partitionFields().isEmpty();
    kind = new Change.Kind(kind.operation(), replacesAll ? Condition.TRUE : null, !replacesAll);
    return this;
  }

  @Override
  public DeltaWrite build() {
    return new TableWrite(transaction, kind, stream);
  }
}
