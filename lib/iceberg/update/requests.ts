import type { Requests } from "../../table/format.ts";
import { formatJson, parseJson } from "../metadata/json.ts";
import { RECORD_KEY } from "../snapshot/summary.ts";
import { type CommitRequest, parseCommitRequest, type TableUpdate } from "./request.ts";

export const REQUESTS: Requests = {
  withProperty(key, value, request, record): CommitRequest {
    const { requirements = [], updates = [] } = (request ?? {}) as Partial<CommitRequest>;
    const marked = updates.map((update) => {
      if (update.action !== "add-snapshot" || !record) return update;
      const summary = { ...update.snapshot.summary, [RECORD_KEY]: JSON.stringify(record) };
      return { ...update, snapshot: { ...update.snapshot, summary } };
    });
    const change: TableUpdate =
      value === null
        ? { action: "remove-properties", removals: [key] }
        : { action: "set-properties", updates: { [key]: value } };
    return { requirements, updates: [...marked, change] };
  },
  format: formatJson,
  parse: (text) => parseCommitRequest(parseJson(text, "TABLE_CORRUPT", "a stored commit")),
};
