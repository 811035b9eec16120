package io.lakegate.spark.write;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.Snapshot;
import lakegate.v1.Writer.AbortPreparedRequest;
import lakegate.v1.Writer.CommitPreparedRequest;
import lakegate.v1.Writer.OpenWriterRequest;
import lakegate.v1.Writer.OpenWriterResponse;
import lakegate.v1.Writer.PrepareRequest;
import lakegate.v1.Writer.WriterStatus;

/**
 * The two-phase writer of one run of a streaming query. Its name is the query's id, and its state
 * the last batch's number.
 */
public final class StreamWriter {
  private final Snapshot table;
  private final String name;
  private final long fence;
  private long epoch;
  private long lastBatch;

  /** Fences an earlier run. */
  public StreamWriter(Snapshot table, String queryId) {
    this.table = table;
    name = queryId;
    OpenWriterRequest request =
        OpenWriterRequest.newBuilder()
            .setTable(table.name())
            .setTableId(table.id())
            .setWriter(name)
            .build();
    OpenWriterResponse opened = table.server().ask(call -> call.writers().openWriter(request));
    WriterStatus status = opened.getStatus();
    fence = opened.getFence();
    epoch = status.getCommittedEpoch();
    lastBatch = status.getState().isEmpty() ? -1 : Long.parseLong(status.getState());
    // Spark runs a batch again unless it has seen it commit.
    if (status.getPreparedEpochsCount() > 0) {
      abortNext();
    }
  }

  public String name() {
    return name;
  }

  boolean hasCommitted(long batch) {
    return batch <= lastBatch;
  }

  void commit(long batch, PrepareRequest.Builder content) {
    PrepareRequest prepare =
        content
            .setTable(table.name())
            .setTableId(table.id())
            .setWriter(name)
            .setFence(fence)
            .setEpoch(epoch + 1)
            .setState(Long.toString(batch))
            .build();
    CommitPreparedRequest commit =
        CommitPreparedRequest.newBuilder()
            .setTable(table.name())
            .setTableId(table.id())
            .setWriter(name)
            .setFence(fence)
            .setEpoch(epoch + 1)
            .build();
    table.server().write(call -> call.writers().prepare(prepare));
    try {
      table.server().write(call -> call.writers().commitPrepared(commit));
    } catch (LakegateException error) {
      // A prepared epoch would keep the table from being altered or dropped while the query is
      // down.
      if (!error.is("OUTCOME_UNKNOWN") && !error.is("WRITER_FENCED")) {
        abortNext();
      }
      throw error;
    }
    epoch++;
    lastBatch = batch;
  }

  private void abortNext() {
    AbortPreparedRequest request =
        AbortPreparedRequest.newBuilder()
            .setTable(table.name())
            .setTableId(table.id())
            .setWriter(name)
            .setFence(fence)
            .setEpoch(epoch + 1)
            .build();
    table.server().ask(call -> call.writers().abortPrepared(request));
  }
}
