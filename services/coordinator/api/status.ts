import { create, toBinary } from "@bufbuild/protobuf";
import { anyPack, durationFromMs } from "@bufbuild/protobuf/wkt";
import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import { type LakegateError, toLakegateError } from "../../../lib/errors.ts";
import { ErrorInfoSchema, RetryInfoSchema } from "../../../lib/gen/google/rpc/error_details_pb.ts";
import { type Status, StatusSchema } from "../../../lib/gen/google/rpc/status_pb.ts";
import { WITHOUT_VALUES } from "../../../lib/quoting.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import { TRACE } from "../rules/conflicts.ts";

const DOMAIN = "lakegate";
// A status travels in HTTP/2 trailers, of which clients accept 8 KiB by default. The message is there twice.
const MAX_MESSAGE_BYTES = 900;
const MAX_FACT_BYTES = 500;

/** The one place where an error becomes a gRPC status. `mayResend` says that sending the request again is safe. */
export function toStatus(thrown: unknown, mayResend: boolean, logger: Logger): Status {
  const error = toLakegateError(thrown);
  if (error.reason === "INTERNAL") logger.error({ err: error }, "a request failed");
  const metadata = Object.fromEntries(
    Object.entries(error.metadata)
      .filter(([key]) => key !== WITHOUT_VALUES && key !== TRACE)
      .map(([key, fact]) => [key, cut(fact, MAX_FACT_BYTES)]),
  );
  const details = [
    anyPack(ErrorInfoSchema, create(ErrorInfoSchema, { reason: error.reason, domain: DOMAIN, metadata })),
  ];
  if (error.metadata.retryDelayMs) {
    const retryDelay = durationFromMs(Number(error.metadata.retryDelayMs));
    details.push(anyPack(RetryInfoSchema, create(RetryInfoSchema, { retryDelay })));
  }
  return create(StatusSchema, {
    code: codeOf(error, mayResend),
    message: cut(error.message, MAX_MESSAGE_BYTES),
    details,
  });
}

function codeOf(error: LakegateError, mayResend: boolean): status {
  // Proxies resend on UNAVAILABLE, which would double a write that has no id.
  return error.reason === "OUTCOME_UNKNOWN" && !mayResend ? status.UNKNOWN : status[error.status];
}

export function toGrpcError(rich: Status): StatusObject {
  const metadata = new Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(toBinary(StatusSchema, rich)));
  return { code: rich.code, details: rich.message, metadata };
}

/** Decoding also mends a lone surrogate, which could not be sent. */
function cut(text: string, maxBytes: number): string {
  const bytes = Buffer.from(text);
  return bytes.length <= maxBytes ? bytes.toString() : `${bytes.subarray(0, maxBytes)}...`;
}
