import { hasReason } from "../../errors.ts";
import { parseCommitRecord } from "../../table/commit-record.ts";
import { type Naming, unusedFilesIn } from "../../table/erasure.ts";
import { deletesOf } from "../deletes/vector-descriptor.ts";
import type { Action, Add } from "../log/actions.ts";
import { DeltaFile } from "../snapshot/file.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import type { Rules } from "../snapshot/rules.ts";

/** The files that a version's actions name, read under today's rules. */
export function* namingsIn(actions: readonly Action[], version: bigint, rules: Rules): Iterable<Naming> {
  const { location } = rules.layout;
  for (const { add, remove, cdc, commitInfo } of actions) {
    if (commitInfo) yield* unusedFilesIn(parseCommitRecord(commitInfo.lakegate), version);
    const action = add ?? remove ?? cdc;
    if (!action) continue;
    const path = pathFromUri(location, action.path);
    yield { path, version, ...contentOf(path, action, rules) };
    const vector = (add ?? remove)?.deletionVector;
    const deletes = vector && deletesOf(location, vector);
    if (deletes && "path" in deletes) yield { path: deletes.path, kind: "positions", version };
  }
}

function contentOf(path: string, action: Partial<Add>, rules: Rules): Pick<Naming, "kind" | "file"> {
  const { partitionValues, stats } = action;
  const stated = Object.keys(partitionValues ?? {}).map((name) => name.toLowerCase());
  // A remove may leave out both.
  if (!partitionValues || (stated.length === 0 && stats === undefined)) return { kind: "rows" };
  const { fields } = rules.layout.spec;
  if (stated.length !== fields.length || !fields.every(({ name }) => stated.includes(name.toLowerCase())))
    return { kind: "foreign" };
  try {
    return { kind: "rows", file: new DeltaFile({ path, add: { size: 0, ...action } as Add }, rules) };
  } catch (error) {
    if (hasReason(error, "TABLE_CORRUPT")) return { kind: "foreign" };
    throw error;
  }
}
