import { fromBinary } from "@bufbuild/protobuf";
import { anyUnpack } from "@bufbuild/protobuf/wkt";
import { type StatusObject, status } from "@grpc/grpc-js";
import { LakegateError, type Reason, type StatusName } from "../../../../lib/errors.ts";
import { ErrorInfoSchema } from "../../../../lib/gen/google/rpc/error_details_pb.ts";
import { StatusSchema } from "../../../../lib/gen/google/rpc/status_pb.ts";

/** Marks a forwarded call, and names the cluster for which it is meant. */
export const CLUSTER_HEADER = "lakegate-cluster";
/** The name in the client certificate that the first coordinator saw. */
export const CERTIFICATE_HEADER = "lakegate-certificate-bin";

/** Says that nothing of a forwarded call was started, so that the sender may serve it itself. */
export function declined(why: string): LakegateError {
  return new LakegateError("OWNER_UNAVAILABLE", `the table's owner did not take the call: ${why}`, {
    metadata: { declined: "true" },
  });
}

export function isDeclined(error: unknown): boolean {
  return error instanceof LakegateError && error.metadata.declined === "true";
}

/** The owner's own answer. It keeps the owner's status, even for a reason that only a newer release knows. */
class RelayedError extends LakegateError {
  readonly #code: status;

  constructor(code: status, reason: string, message: string, metadata: Record<string, string>) {
    super(reason as Reason, message.replace(`${reason}: `, ""), { metadata });
    this.#code = code;
  }

  override get status(): StatusName {
    return status[this.#code] as StatusName;
  }
}

/** The connection to the owner broke. It may have done all of the call, or none, or be at it still. */
export class ReplyLost extends Error {}

/** What a forwarded call's failure means. Only a status that Lakegate wrote is an answer. */
export function relayed({ code, details, metadata }: StatusObject): Error {
  const [bytes] = metadata.get("grpc-status-details-bin");
  const rich = bytes instanceof Uint8Array ? fromBinary(StatusSchema, bytes) : undefined;
  const info = rich?.details.map((detail) => anyUnpack(detail, ErrorInfoSchema)).find(Boolean);
  if (rich && info) return new RelayedError(code, info.reason, rich.message, info.metadata);
  if (code === status.UNIMPLEMENTED) return declined("its release lacks this call");
  if (code === status.DEADLINE_EXCEEDED)
    return new RelayedError(code, "CANCELLED", "the deadline passed", {});
  return new ReplyLost(details);
}
