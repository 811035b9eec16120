/** Every reason an operation can fail for, under the status that tells the caller what to do next. */
const REASONS_BY_STATUS = {
  ABORTED: [
    "CONCURRENT_APPEND",
    "CONCURRENT_DELETE_READ",
    "CONCURRENT_DELETE_DELETE",
    "CONCURRENT_TRANSACTION",
    "METADATA_CHANGED",
    "PROTOCOL_CHANGED",
    "SNAPSHOT_TOO_OLD",
  ],
  FAILED_PRECONDITION: [
    "UNSUPPORTED_FEATURE",
    "REQUEST_EXPIRED",
    "TABLE_REPLACED",
    "TABLE_DIVERGED",
    "WRITER_FENCED",
    "WRITER_PREPARED",
    "EPOCH_OUT_OF_ORDER",
    "BACKFILL_ENDED",
    "REDIRECT_IN_PROGRESS",
    "TABLE_REDIRECTED",
    "INVALID_TRANSITION",
    "FILE_VACUUMED",
    "NAMESPACE_NOT_EMPTY",
  ],
  INVALID_ARGUMENT: [
    "BAD_EXPRESSION",
    "BAD_FILE",
    "BAD_REQUEST",
    "SCHEMA_MISMATCH",
    "CONSTRAINT_VIOLATED",
    "PATH_OUTSIDE_TABLE",
    "DUPLICATE_SOURCE_KEY",
  ],
  NOT_FOUND: [
    "TABLE_NOT_FOUND",
    "NAMESPACE_NOT_FOUND",
    "VERSION_NOT_FOUND",
    "WRITER_NOT_FOUND",
    "CONFLICT_NOT_FOUND",
  ],
  ALREADY_EXISTS: ["ALREADY_EXISTS"],
  UNAUTHENTICATED: ["UNAUTHENTICATED"],
  PERMISSION_DENIED: ["LOCATION_NOT_ALLOWED", "PERMISSION_DENIED"],
  RESOURCE_EXHAUSTED: ["LIMIT_EXCEEDED", "QUEUE_FULL"],
  UNAVAILABLE: [
    "OUTCOME_UNKNOWN",
    "STORAGE_UNAVAILABLE",
    "SHUTTING_DOWN",
    "OWNER_UNAVAILABLE",
    "REWRITER_UNAVAILABLE",
    "IDENTITY_PROVIDER_UNAVAILABLE",
  ],
  CANCELLED: ["CANCELLED"],
  DEADLINE_EXCEEDED: ["STREAM_IDLE"],
  DATA_LOSS: ["TABLE_CORRUPT"],
  INTERNAL: ["INTERNAL"],
} as const;

export type StatusName = keyof typeof REASONS_BY_STATUS;
export type Reason = (typeof REASONS_BY_STATUS)[StatusName][number];

const STATUS_BY_REASON = new Map(
  Object.entries(REASONS_BY_STATUS).flatMap(([status, reasons]) =>
    reasons.map((reason): [Reason, StatusName] => [reason, status as StatusName]),
  ),
);

/** The one error class. Its message starts with the reason; `detail` is the rest. */
export class LakegateError extends Error {
  override readonly name = "LakegateError";
  readonly reason: Reason;
  readonly detail: string;
  readonly metadata: Readonly<Record<string, string>>;

  constructor(
    reason: Reason,
    detail: string,
    options: { metadata?: Record<string, string>; cause?: unknown } = {},
  ) {
    super(`${reason}: ${detail}`, { cause: options.cause });
    this.reason = reason;
    this.detail = detail;
    this.metadata = options.metadata ?? {};
  }

  get status(): StatusName {
    return STATUS_BY_REASON.get(this.reason) ?? "INTERNAL";
  }
}

export function hasReason(error: unknown, ...reasons: Reason[]): error is LakegateError {
  return error instanceof LakegateError && reasons.includes(error.reason);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Anything that was thrown, as a `LakegateError`. What has no reason of its own is a bug: `INTERNAL`. */
export function toLakegateError(error: unknown): LakegateError {
  if (error instanceof LakegateError) return error;
  const aborted = error instanceof Error && (error.name === "AbortError" || error.name === "TimeoutError");
  return new LakegateError(aborted ? "CANCELLED" : "INTERNAL", messageOf(error), { cause: error });
}

/** Refuses a table feature by its name. */
export function unsupported(feature: string, detail = "is not supported"): LakegateError {
  return new LakegateError("UNSUPPORTED_FEATURE", `${feature} ${detail}`, { metadata: { feature } });
}

/** Asserts, in production too, what the code relies on. */
export function invariant(condition: unknown, expectation: string): asserts condition {
  if (!condition) throw new LakegateError("INTERNAL", `expected that ${expectation}`);
}

/** Narrows a lookup that cannot miss. */
export function present<T>(value: T | undefined | null, what: string): T {
  invariant(value !== undefined && value !== null, `there is ${what}`);
  return value;
}

/** An error as plain data, which a task's result can carry. */
export interface ErrorData {
  readonly reason: Reason;
  readonly detail: string;
  readonly metadata: Readonly<Record<string, string>>;
}

export function toErrorData({ reason, detail, metadata }: LakegateError): ErrorData {
  return { reason, detail, metadata };
}

export function fromErrorData({ reason, detail, metadata }: ErrorData): LakegateError {
  return new LakegateError(reason, detail, { metadata: { ...metadata } });
}
