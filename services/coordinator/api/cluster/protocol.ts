import { LakegateError } from "../../../../lib/errors.ts";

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
