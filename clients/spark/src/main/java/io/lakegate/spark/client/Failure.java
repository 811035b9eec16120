package io.lakegate.spark.client;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import google.rpc.ErrorDetails.ErrorInfo;
import google.rpc.ErrorDetails.RetryInfo;
import google.rpc.StatusOuterClass;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import io.lakegate.spark.LakegateConflictException;
import io.lakegate.spark.LakegateException;
import java.util.List;
import java.util.Set;

/** A call that failed, and what that says about sending it again. */
record Failure(Code code, LakegateException error, long retryDelayMs) {
  private static final Metadata.Key<byte[]> DETAILS =
      Metadata.Key.of("grpc-status-details-bin", Metadata.BINARY_BYTE_MARSHALLER);
  private static final Set<Code> UNDECIDED =
      Set.of(Code.UNAVAILABLE, Code.UNKNOWN, Code.CANCELLED, Code.DEADLINE_EXCEEDED, Code.INTERNAL);
  private static final Set<Code> AT_THE_DOOR =
      Set.of(
          Code.UNAUTHENTICATED,
          Code.PERMISSION_DENIED,
          Code.RESOURCE_EXHAUSTED,
          Code.NOT_FOUND,
          Code.UNIMPLEMENTED);

  /** A table that cannot be opened cannot be asked for a request id. */
  private static final Set<String> UNOPENED =
      Set.of("TABLE_REPLACED", "TABLE_CORRUPT", "TABLE_DIVERGED", "UNSUPPORTED_FEATURE");

  static Failure of(StatusRuntimeException thrown, String address) {
    Status status = thrown.getStatus();
    ErrorInfo info = null;
    long delayMs = 0;
    try {
      byte[] details = thrown.getTrailers() == null ? null : thrown.getTrailers().get(DETAILS);
      for (Any detail :
          details == null
              ? List.<Any>of()
              : StatusOuterClass.Status.parseFrom(details).getDetailsList()) {
        if (detail.is(ErrorInfo.class)) {
          info = detail.unpack(ErrorInfo.class);
        } else if (detail.is(RetryInfo.class)) {
          var delay = detail.unpack(RetryInfo.class).getRetryDelay();
          delayMs = delay.getSeconds() * 1_000 + delay.getNanos() / 1_000_000;
        }
      }
    } catch (InvalidProtocolBufferException damaged) {
      info = null;
    }
    String text = String.valueOf(status.getDescription());
    LakegateException error;
    if (info == null) {
      String cause = status.getCause() == null ? "" : " (" + status.getCause().getMessage() + ")";
      error =
          new LakegateException(
              status.getCode().name(),
              "a call to Lakegate at " + address + " failed: " + text + cause);
    } else if (status.getCode() == Code.ABORTED) {
      error = new LakegateConflictException(info.getReason(), text, info.getMetadataMap());
    } else {
      error = new LakegateException(info.getReason(), text, info.getMetadataMap());
    }
    return new Failure(status.getCode(), error, delayMs);
  }

  /** The server is away or busy. */
  boolean isPassing() {
    return code == Code.UNAVAILABLE || error.is("QUEUE_FULL");
  }

  /** The write may have committed or not. */
  boolean leavesDoubt() {
    return UNDECIDED.contains(code) || error.is("REQUEST_EXPIRED");
  }

  /** It is a verdict on the earlier tries of the write too. */
  boolean endsDoubt() {
    return !leavesDoubt() && !AT_THE_DOOR.contains(code) && !UNOPENED.contains(error.reason());
  }
}
