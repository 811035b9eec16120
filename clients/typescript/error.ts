import { fromBinary } from "@bufbuild/protobuf";
import { anyUnpack, durationMs } from "@bufbuild/protobuf/wkt";
import { type StatusObject, status as statusNames } from "@grpc/grpc-js";
import { ErrorInfoSchema, RetryInfoSchema } from "../../lib/gen/google/rpc/error_details_pb.ts";
import { type Status, StatusSchema } from "../../lib/gen/google/rpc/status_pb.ts";

export type StatusCode = keyof typeof statusNames;

interface Details {
  readonly reason?: string | undefined;
  readonly metadata?: Readonly<Record<string, string>> | undefined;
  readonly retryDelayMs?: number | undefined;
}

/** A call that failed, in the server or on the way to it. */
export class LakegateRpcError extends Error {
  override readonly name: string = "LakegateRpcError";
  /** The gRPC status by name, which says what to do next: `ABORTED`, `UNAVAILABLE`. */
  readonly code: StatusCode;
  /** The exact cause, such as `CONCURRENT_APPEND`. The same as `code` if the server gave none. */
  readonly reason: string;
  readonly metadata: Readonly<Record<string, string>>;
  /** How long the server asks the caller to wait before it sends again. */
  readonly retryDelayMs: number | undefined;

  constructor(code: StatusCode, message: string, details: Details = {}) {
    super(message);
    this.code = code;
    this.reason = details.reason || code;
    this.metadata = details.metadata ?? {};
    this.retryDelayMs = details.retryDelayMs;
  }
}

/** Something that the transaction read has changed. It wrote nothing: read again and redo it. */
export class ConflictError extends LakegateRpcError {
  override readonly name = "ConflictError";
  readonly winningVersion = this.metadata.winningVersion ? BigInt(this.metadata.winningVersion) : undefined;
  readonly winningWriter = this.metadata.winningWriter;
  /** The step that decided: `metadata`, `partition`, `statistics` or `row`. */
  readonly tier = this.metadata.tier;
  readonly predicate = this.metadata.predicate;
  readonly file = this.metadata.file;
  /** One offending row as JSON, cut short if it is long. */
  readonly row = this.metadata.row;
}

/** Another process opened this writer's name, and this one must stop. */
export class FencedError extends LakegateRpcError {
  override readonly name = "FencedError";
}

/** The write may have committed. Keep its files, and send it again under `requestId` or ask for its status. */
export class OutcomeUnknownError extends LakegateRpcError {
  override readonly name = "OutcomeUnknownError";
  /** The last failure. */
  override readonly cause: LakegateRpcError;
  readonly requestId: string;
  readonly firstSentAt: Date;

  constructor(cause: LakegateRpcError, requestId: string, firstSentAt: Date) {
    super(cause.code, `The request ${requestId} may have committed: ${cause.message}`, {
      reason: "OUTCOME_UNKNOWN",
      metadata: cause.metadata,
    });
    this.cause = cause;
    this.requestId = requestId;
    this.firstSentAt = firstSentAt;
  }
}

/** The error that a `google.rpc.Status` stands for, such as one in a reply of `commitStream`. */
export function errorFromStatus(status: Status): LakegateRpcError {
  return typedError(status.code, status.message, () => status);
}

export function errorFromCall({ code, details, metadata }: StatusObject): LakegateRpcError {
  const [trailer] = metadata.get("grpc-status-details-bin");
  // grpc-js ends a failure to connect with this label, even when it has no note.
  const message = details.replace(/ Resolution note: $/, "");
  return typedError(code, message, () => fromBinary(StatusSchema, Buffer.from(trailer ?? "")));
}

function typedError(number: number, message: string, status: () => Status): LakegateRpcError {
  const code = (statusNames[number] as StatusCode | undefined) ?? "UNKNOWN";
  const details = readDetails(status);
  if (code === "ABORTED") return new ConflictError(code, message, details);
  return new (details.reason === "WRITER_FENCED" ? FencedError : LakegateRpcError)(code, message, details);
}

/** Details that cannot be read must not hide the status that carries them. */
function readDetails(status: () => Status): Details {
  try {
    const { details } = status();
    const info = details.map((detail) => anyUnpack(detail, ErrorInfoSchema)).find(Boolean);
    const delay = details.map((detail) => anyUnpack(detail, RetryInfoSchema)).find(Boolean)?.retryDelay;
    return { reason: info?.reason, metadata: info?.metadata, retryDelayMs: delay && durationMs(delay) };
  } catch {
    return {};
  }
}
