package io.lakegate.spark.write;

import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.TableFiles;
import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.util.CollectionAccumulator;
import org.apache.spark.util.TaskCompletionListener;

/**
 * The keys with which a join has looked for rows of the table, gathered while the statement runs.
 */
public final class JoinKeys {
  /**
   * What all tasks together may send to the driver. A task with more than its share writes a file
   * instead.
   */
  private static final long DRIVER_BYTES = 16L << 20;

  private static final long MAX_SHARE_BYTES = 256L << 10;

  /** Half of what the server takes. */
  private static final long MAX_KEYS = 50_000_000;

  private final Transaction transaction;
  private final List<TableField> columns;
  private final List<Run> runs = new CopyOnWriteArrayList<>();

  /**
   * The keys of one partition, all of whose rows were seen. {@code file} is null if they are all in
   * {@code keys}.
   */
  record Share(int partition, List<UnsafeRow> keys, ParquetFile.Written file)
      implements Serializable {}

  /** One execution of the side of the join that brings the keys. */
  public record Run(
      int partitions,
      CollectionAccumulator<Share> shares,
      FileLayout layout,
      TableFiles files,
      List<TableField> columns)
      implements Serializable {
    boolean isComplete() {
      return shares.value().stream().map(Share::partition).distinct().count() == partitions;
    }

    ParquetFile write(Collection<UnsafeRow> keys) throws IOException {
      ParquetFile file = new ParquetFile(layout, files, "", columns, columns);
      for (UnsafeRow key : keys) {
        file.write(key);
      }
      return file;
    }
  }

  public JoinKeys(Transaction transaction, List<TableField> columns) {
    this.transaction = transaction;
    this.columns = columns.stream().map(TableField::detached).toList();
  }

  List<TableField> columns() {
    return columns;
  }

  public Run start(SparkContext context, int partitions) {
    Run run =
        new Run(
            partitions,
            context.collectionAccumulator(),
            transaction.layout(),
            transaction.files(),
            columns);
    runs.add(run);
    return run;
  }

  /**
   * The paths of files that hold every key. Empty unless that is certain: Spark stops reading one
   * side of a join when the other has no rows for it.
   */
  Optional<List<String>> stage(Collection<String> staged) {
    List<Share> shares = runs.stream().flatMap(run -> run.shares.value().stream()).toList();
    long stored =
        shares.stream().mapToLong(share -> share.file == null ? 0 : share.file.rowCount()).sum();
    if (runs.isEmpty() || !runs.stream().allMatch(Run::isComplete) || stored > MAX_KEYS) {
      return Optional.empty();
    }
    List<String> paths = new ArrayList<>(tasksFiles());
    List<UnsafeRow> keys =
        shares.stream().flatMap(share -> share.keys.stream()).distinct().toList();
    if (!keys.isEmpty()) {
      try {
        paths.add(runs.get(0).write(keys).finish().path());
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      staged.add(paths.get(paths.size() - 1));
    }
    return Optional.of(paths);
  }

  List<String> tasksFiles() {
    return runs.stream()
        .flatMap(run -> run.shares.value().stream())
        .filter(share -> share.file != null)
        .map(share -> share.file.path())
        .toList();
  }

  @Override
  public String toString() {
    return columns.stream().map(TableField::name).toList().toString();
  }

  /** Gathers one partition's keys. They count only once it is finished. */
  public static final class Collector {
    private final Run run;
    private final int partition;
    private final Set<UnsafeRow> keys = new HashSet<>();
    private long roomBytes;
    private ParquetFile file;
    private boolean isFinished;

    public Collector(Run run, int partition) {
      this.run = run;
      this.partition = partition;
      roomBytes = Math.min(DRIVER_BYTES / run.partitions, MAX_SHARE_BYTES);
      TaskContext.get()
          .addTaskCompletionListener(
              (TaskCompletionListener)
                  context -> {
                    if (file != null && (!isFinished || context.isFailed())) {
                      file.discard();
                    }
                  });
    }

    /** The row may be reused afterwards. */
    public void add(UnsafeRow key) throws IOException {
      if (file != null) {
        file.write(key);
      } else if (!keys.contains(key)) {
        keys.add(key.copy());
        roomBytes -= key.getSizeInBytes();
        if (roomBytes < 0) {
          file = run.write(keys);
          keys.clear();
        }
      }
    }

    public void finish() throws IOException {
      if (!isFinished) {
        run.shares.add(
            new Share(partition, new ArrayList<>(keys), file == null ? null : file.finish()));
        isFinished = true;
      }
    }
  }
}
