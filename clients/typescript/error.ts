import { fromBinary } from "@bufbuild/protobuf";
import { anyUnpack } from "@bufbuild/protobuf/wkt";
import { type StatusObject, status as statusNames } from "@grpc/grpc-js";
import { type ErrorInfo, ErrorInfoSchema } from "../../lib/gen/google/rpc/error_details_pb.ts";
import { type Status, StatusSchema } from "../../lib/gen/google/rpc/status_pb.ts";

export type StatusCode = keyof typeof statusNames;

/** A call that failed, in the server or on the way to it. */
export class LakegateRpcError extends Error {
  override readonly name = "LakegateRpcError";
  /** The gRPC status by name, which says what to do next: `ABORTED`, `UNAVAILABLE`. */
  readonly code: StatusCode;
  /** The exact cause, such as `CONCURRENT_APPEND`. The same as `code` if the server gave none. */
  readonly reason: string;
  readonly metadata: Readonly<Record<string, string>>;

  constructor(code: StatusCode, message: string, info?: Pick<ErrorInfo, "reason" | "metadata">) {
    super(message);
    this.code = code;
    this.reason = info?.reason || code;
    this.metadata = info?.metadata ?? {};
  }
}

/** The error that a `google.rpc.Status` stands for, such as one in a reply of `commitStream`. */
export function errorFromStatus(status: Status): LakegateRpcError {
  return new LakegateRpcError(
    codeName(status.code),
    status.message,
    findInfo(() => status),
  );
}

export function errorFromCall({ code, details, metadata }: StatusObject): LakegateRpcError {
  const [trailer] = metadata.get("grpc-status-details-bin");
  const info = trailer instanceof Uint8Array ? findInfo(() => fromBinary(StatusSchema, trailer)) : undefined;
  return new LakegateRpcError(codeName(code), details, info);
}

function codeName(code: number): StatusCode {
  return (statusNames[code] as StatusCode | undefined) ?? "UNKNOWN";
}

/** Details that cannot be read must not hide the status that carries them. */
function findInfo(status: () => Status): ErrorInfo | undefined {
  try {
    return status()
      .details.map((detail) => anyUnpack(detail, ErrorInfoSchema))
      .find((info) => info !== undefined);
  } catch {
    return undefined;
  }
}
