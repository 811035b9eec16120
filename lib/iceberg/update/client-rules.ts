import { unsupported } from "../../errors.ts";
import { normalizeLocation } from "../../storage/location.ts";
import { RECORD_KEY } from "../snapshot/summary.ts";
import { addedSnapshots, type CommitRequest, invalid } from "./request.ts";

/** What the protocol allows but a table of Lakegate's, at `root`, does not. */
export function checkClientRequest(request: CommitRequest, root: string): void {
  // Validation believes what a commit record says, so only Lakegate writes one.
  if (addedSnapshots(request).some((snapshot) => snapshot.summary?.[RECORD_KEY] !== undefined)) {
    throw invalid(`the summary key ${RECORD_KEY} is reserved`);
  }
  for (const update of request.updates) {
    if (update.action === "set-location" && normalizeLocation(update.location) !== root) {
      throw unsupported("set-location", `cannot move the table from ${root}`);
    }
  }
}
