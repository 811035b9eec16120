package io.lakegate.spark.write;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.PartitionField;
import java.util.Arrays;
import java.util.function.Supplier;
import lakegate.v1.Commit.RowOperation;
import org.apache.spark.sql.connector.distributions.Distribution;
import org.apache.spark.sql.connector.distributions.Distributions;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.write.DeltaBatchWrite;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.RequiresDistributionAndOrdering;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;

/**
 * The driver's part of a write. It deletes the tasks' files only if it is certain that no version
 * holds them.
 */
final class TableWrite implements DeltaWrite, RequiresDistributionAndOrdering {
  private final Transaction transaction;
  private final Change.Kind kind;
  private final Supplier<StreamWriter> stream;
  private boolean mayHaveCommitted;

  TableWrite(Transaction transaction, Change.Kind kind, Supplier<StreamWriter> stream) {
    this.transaction = transaction;
    this.kind = kind;
    this.stream = stream;
  }

  @Override
  public String description() {
    return "Lakegate " + transaction.target().name();
  }

  /** As each format's own connector does by default. */
  @Override
  public Distribution requiredDistribution() {
    String mode =
        transaction.target().table().getPropertiesOrDefault("write.distribution-mode", "hash");
    boolean gathers =
        partitioning().length > 0 && !transaction.layout().isDelta() && !mode.equals("none");
    return gathers ? Distributions.clustered(partitioning()) : Distributions.unspecified();
  }

  @Override
  public boolean distributionStrictlyRequired() {
    return false;
  }

  @Override
  public SortOrder[] requiredOrdering() {
    return Arrays.stream(partitioning())
        .map(each -> Expressions.sort(each, SortDirection.ASCENDING))
        .toArray(SortOrder[]::new);
  }

  private Expression[] partitioning() {
    if (kind.operation() == RowOperation.ROW_OPERATION_DELETE) {
      return new Expression[0];
    }
    return transaction.layout().activePartitionFields().stream()
        .map(PartitionField::computed)
        .toArray(Expression[]::new);
  }

  private TaskWriter.Factory factory() {
    FileLayout layout = transaction.layout();
    boolean updates =
        kind.operation() == RowOperation.ROW_OPERATION_UPDATE
            || kind.operation() == RowOperation.ROW_OPERATION_MERGE;
    return new TaskWriter.Factory(layout, transaction.files(), updates && layout.rowId() != null);
  }

  private void send(Runnable commit) {
    mayHaveCommitted = true;
    try {
      commit.run();
    } catch (LakegateException error) {
      // A fenced writer's successor decides about its epoch.
      mayHaveCommitted = error.is("OUTCOME_UNKNOWN") || error.is("WRITER_FENCED");
      throw error;
    }
    transaction.discardKeys();
  }

  private void discard(WriterCommitMessage[] messages) {
    if (!mayHaveCommitted) {
      transaction.files().discard(TaskOutput.of(messages).paths());
      transaction.discardKeys();
    }
  }

  @Override
  public DeltaBatchWrite toBatch() {
    return new DeltaBatchWrite() {
      @Override
      public TaskWriter.Factory createBatchWriterFactory(PhysicalWriteInfo info) {
        return factory();
      }

      /** Two tries of a task share no file, so neither need ask leave to finish. */
      @Override
      public boolean useCommitCoordinator() {
        return false;
      }

      @Override
      public void commit(WriterCommitMessage[] messages) {
        Change change = new Change(transaction, kind, TaskOutput.of(messages));
        if (change.isEmpty()) {
          discard(messages);
        } else {
          send(change::commit);
        }
      }

      @Override
      public void abort(WriterCommitMessage[] messages) {
        discard(messages);
      }
    };
  }

  @Override
  public StreamingWrite toStreaming() {
    StreamWriter writer = stream.get();
    return new StreamingWrite() {
      @Override
      public TaskWriter.Factory createStreamingWriterFactory(PhysicalWriteInfo info) {
        return factory();
      }

      @Override
      public boolean useCommitCoordinator() {
        return false;
      }

      @Override
      public void commit(long batch, WriterCommitMessage[] messages) {
        Change change = new Change(transaction, kind, TaskOutput.of(messages));
        if (change.isEmpty() || writer.hasCommitted(batch)) {
          discard(messages);
        } else {
          send(() -> writer.commit(batch, change.asEpoch()));
        }
      }

      @Override
      public void abort(long batch, WriterCommitMessage[] messages) {
        discard(messages);
      }
    };
  }
}
