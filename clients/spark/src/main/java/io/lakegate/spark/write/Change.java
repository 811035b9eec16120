package io.lakegate.spark.write;

import io.lakegate.spark.client.Server;
import io.lakegate.spark.read.WholeFiles;
import io.lakegate.spark.table.Condition;
import io.lakegate.spark.table.Snapshot;
import java.util.List;
import java.util.Set;
import lakegate.v1.Commit.CommitRequest;
import lakegate.v1.Commit.Fragment;
import lakegate.v1.Commit.ReadSet;
import lakegate.v1.Commit.RemoveFile;
import lakegate.v1.Commit.RowOperation;
import lakegate.v1.Statement.NewFiles;
import lakegate.v1.Statement.OverwriteRequest;
import lakegate.v1.Writer.PrepareRequest;

/**
 * What a statement that has run asks of the server, as a commit of its own or as an epoch of a
 * stream.
 */
final class Change {
  private final Transaction transaction;
  private final Kind kind;
  private final TaskOutput output;
  private final List<Fragment> fragments;

  /**
   * What a write does besides adding rows.
   *
   * @param overwritten the rows that it replaces, or null
   * @param isDynamic it replaces the partitions that it has rows for
   */
  record Kind(RowOperation operation, Condition overwritten, boolean isDynamic) {
    boolean overwrites() {
      return overwritten != null || isDynamic;
    }
  }

  Change(Transaction transaction, Kind kind, TaskOutput output) {
    this.transaction = transaction;
    this.kind = kind;
    this.output = output;
    fragments = output.fragments(transaction.layout());
    WholeFiles wholeFiles = transaction.trace().wholeFiles();
    for (String path : wholeFiles == null ? Set.<String>of() : wholeFiles.paths()) {
      fragments.add(
          Fragment.newBuilder().setRemoveFile(RemoveFile.newBuilder().setPath(path)).build());
    }
  }

  /** Such a statement takes its place at the version that it read, and needs no commit. */
  boolean isEmpty() {
    return fragments.isEmpty() && kind.overwritten == null;
  }

  void commit() {
    Snapshot target = transaction.target();
    Server server = target.server();
    ReadSet readSet = transaction.readSet();
    if (kind.overwrites()) {
      OverwriteRequest.Builder request =
          overwrite(readSet)
              .setTable(target.name())
              .setTableId(target.id())
              .setWriter(server.writerName());
      server.write(
          call -> {
            request.setRequestId(call.requestId());
            return call.statements()
                .overwrite(
                    (call.firstSentAt() == null
                            ? request
                            : request.setFirstSentAt(call.firstSentAt()))
                        .build());
          });
      return;
    }
    CommitRequest.Builder request =
        CommitRequest.newBuilder()
            .setTable(target.name())
            .setTableId(target.id())
            .setWriter(server.writerName())
            .setOperation(kind.operation)
            .addAllFragments(fragments);
    if (readSet != null) {
      request.setReadVersion(transaction.base().version()).setReadSet(readSet);
    }
    server.write(
        call -> {
          request.setRequestId(call.requestId());
          return call.commits()
              .commit(
                  (call.firstSentAt() == null
                          ? request
                          : request.setFirstSentAt(call.firstSentAt()))
                      .build());
        });
  }

  PrepareRequest.Builder asEpoch() {
    ReadSet readSet = transaction.readSet();
    if (kind.overwrites()) {
      return PrepareRequest.newBuilder().setOverwrite(overwrite(readSet));
    }
    PrepareRequest.Builder request = PrepareRequest.newBuilder().addAllFragments(fragments);
    return readSet == null
        ? request
        : request.setReadVersion(transaction.base().version()).setReadSet(readSet);
  }

  /**
   * One that has not read the table replaces whatever is there when it commits, and so never
   * conflicts.
   */
  private OverwriteRequest.Builder overwrite(ReadSet readSet) {
    OverwriteRequest.Builder request =
        OverwriteRequest.newBuilder()
            .setFiles(NewFiles.newBuilder().addAllFiles(output.newFiles(transaction.layout())))
            .setDynamicPartitions(kind.isDynamic);
    if (!kind.isDynamic && !kind.overwritten.isAlwaysTrue()) {
      request.setWhere(kind.overwritten.sql());
    }
    return readSet == null
        ? request
        : request.setReadVersion(transaction.base().version()).setReadSet(readSet);
  }
}
