package io.lakegate.spark.write;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.read.WholeFiles;
import io.lakegate.spark.table.Condition;
import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.Snapshot;
import io.lakegate.spark.table.Sql;
import io.lakegate.spark.table.TableFiles;
import java.util.ArrayList;
import java.util.List;
import lakegate.v1.Commit.KeySet;
import lakegate.v1.Commit.ReadSet;
import lakegate.v1.Common.Rows;

/**
 * One statement's dealings with the table that it writes: the one version that it reads there, and
 * which rows.
 */
public final class Transaction {
  private final Snapshot target;
  private final List<String> keyFiles = new ArrayList<>();
  private Snapshot base;
  private TableFiles files;
  private Trace trace;

  /** The rows that match {@code where} and, unless {@code keys} is null, have one of those. */
  public record Read(Condition where, JoinKeys keys) {}

  /**
   * What the statement's plan shows.
   *
   * @param overwritten the rows that an overwrite replaces
   * @param wholeFiles null unless it is a DELETE of every row that it scans
   */
  public record Trace(List<Read> reads, Condition overwritten, WholeFiles wholeFiles) {}

  /**
   * A stream's target is as old as the stream, so without {@code isFresh} it reads the newest
   * version instead.
   */
  public Transaction(Snapshot target, boolean isFresh) {
    this.target = target;
    base = isFresh ? target : null;
  }

  static LakegateException lacksExtension() {
    return new LakegateException(
        "BAD_REQUEST",
        "Lakegate cannot tell what this write has read. Add io.lakegate.spark.LakegateExtensions to spark.sql.extensions;"
            + " if it is there, use no continuous trigger, and no nondeterministic WITH above a multi-insert");
  }

  public Snapshot target() {
    return target;
  }

  public FileLayout layout() {
    return target.layout();
  }

  /** The version at which every scan of the table in the statement reads. */
  public synchronized Snapshot base() {
    if (base == null) {
      base = target.newest();
    }
    return base;
  }

  synchronized TableFiles files() {
    if (files == null) {
      files = TableFiles.of(layout().location());
    }
    return files;
  }

  public void setTrace(Trace found) {
    trace = found;
  }

  public Trace trace() {
    if (trace == null) {
      throw lacksExtension();
    }
    return trace;
  }

  /** Once the statement has run: all that it read. Null if it scanned no row of the table. */
  ReadSet readSet() {
    if (trace().reads.isEmpty()) {
      return null;
    }
    ReadSet.Builder readSet = ReadSet.newBuilder();
    for (Read read : trace.reads) {
      List<String> paths = read.keys == null ? null : read.keys.stage(keyFiles).orElse(null);
      if (paths == null) {
        readSet.addPredicates(read.where.sql());
      } else if (!paths.isEmpty()) {
        KeySet.Builder keys =
            readSet
                .addKeySetsBuilder()
                .addAllColumns(
                    read.keys.columns().stream().map(column -> Sql.name(column.name())).toList())
                .setRows(Rows.newBuilder().setStagedPath(paths.get(0)))
                .addAllMoreStagedPaths(paths.subList(1, paths.size()));
        if (!read.where.isAlwaysTrue()) {
          keys.setWhere(read.where.sql());
        }
      }
    }
    return readSet.build();
  }

  /** Deletes the files of keys, which the server needs only until it has answered. */
  void discardKeys() {
    trace().reads.stream()
        .filter(read -> read.keys != null)
        .forEach(read -> keyFiles.addAll(read.keys.tasksFiles()));
    if (!keyFiles.isEmpty()) {
      files().discard(keyFiles);
    }
  }
}
