import { LakegateError } from "../../../../lib/errors.ts";
import type { Commit } from "../../../../lib/table/change.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { FileChange } from "../../../../lib/table/file.ts";
import { sharesOf } from "../../../../lib/table/member-files.ts";

const MAX_REQUESTS_NAMED = 10;
/** The operations of members that Lakegate adds for its own books. They change no row. */
const NOTES = new Set(["redo", "unchanged", "refused"]);

export interface RequestChoice {
  /** Empty if no request is named. */
  readonly ofRequest: string;
  readonly allRequests: boolean;
}

/** The file changes to undo. `requestId` is set if they are only that request's. */
export function chosenChanges(
  { version, changes, record }: Pick<Commit, "version" | "changes" | "record">,
  { ofRequest, allRequests }: RequestChoice,
): { changes: readonly FileChange[]; requestId?: string } {
  const members = record?.members ?? [];
  const named = members.find(({ requestId }) => requestId === ofRequest);
  if (ofRequest !== "" && !named)
    throw new LakegateError("BAD_REQUEST", `version ${version} does not hold the request ${ofRequest}`);
  if (record?.rowsUnchanged || changes.length === 0) return { changes: [] };
  if (allRequests) return { changes };
  if (named && !isRequest(named)) return { changes: [] };
  const requests = members.filter(isRequest);
  if (requests.length <= 1) return { changes };
  if (!named) {
    const detail = `version ${version} holds ${listed(requests)}; name one to revert, or ask for all requests`;
    throw new LakegateError("BAD_REQUEST", detail);
  }

  const shares = record?.memberFiles && sharesOf(record.memberFiles, changes);
  const share = shares?.find((each) => each.members.includes(members.indexOf(named)));
  const together = share
    ? share.members.flatMap((index) => members[index] ?? []).filter(isRequest)
    : requests;
  if (share && together.length === 1) return { changes: share.changes, requestId: ofRequest };
  const detail =
    `the request ${ofRequest} cannot be reverted alone: version ${version} does not tell apart the rows of ` +
    `${listed(together)}, which were written together; ask for all requests to revert the whole version`;
  throw new LakegateError("BAD_REQUEST", detail);
}

function isRequest({ operation }: CommitMember): boolean {
  return !NOTES.has(operation);
}

function listed(requests: readonly CommitMember[]): string {
  const names = requests
    .slice(0, MAX_REQUESTS_NAMED)
    .map(({ requestId = "no id", operation }) => `${requestId}: ${operation}`);
  return `${requests.length} requests (${names.join(", ")}${requests.length > names.length ? ", ..." : ""})`;
}
