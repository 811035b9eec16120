import { hasReason, LakegateError } from "../../../../lib/errors.ts";
import type { FileChange } from "../../../../lib/table/file.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import { NO_ROWS, type Read, type SignedRows } from "../../../../lib/tasks/rows.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";
import { WHOLE_TABLE } from "../../rules/tiers.ts";
import { pathsOf } from "../../rules/updates.ts";
import { Candidates } from "../../tables/candidates.ts";
import { assertColumnsFit, keyColumnsOf, pairsUnder, withRetired } from "./columns.ts";
import type { Target } from "./target.ts";

/** What undoes a version: `removed` are the rows that it added. It holds for every snapshot with one definition. */
export interface Reversal extends SignedRows {
  readonly target: Target;
  readonly against: Snapshot;
  /** Reads the version's files as well as today's. */
  readonly layout: Layout;
  /** Matches all the rows. Its cover can be tested on the version's snapshot too. */
  readonly read: Read;
  readonly candidates: Candidates;
}

export async function reversalOf(job: Job, against: Snapshot, target: Target): Promise<Reversal> {
  const { changes, earlier, snapshot } = target;
  const layout = withRetired(against.layout, [earlier, snapshot.layout]);
  const reverse = () => {
    assertColumnsFit(target, layout);
    const input = {
      layout,
      checks: changes.some(({ before }) => before) ? checksOf(against) : [],
      pairs: pairsUnder(layout, changes, earlier, snapshot.layout),
      keyColumns: keyColumnsOf(layout, snapshot.layout),
    };
    return job.table.context.tasks.run("reverse", input, job.signal);
  };
  const { removed, added, keys } =
    changes.length > 0
      ? await namingVacuumed(reverse(), target, changes)
      : { removed: NO_ROWS, added: NO_ROWS, keys: undefined };
  job.temporaryFiles.addParts([...removed.parts, ...added.parts, ...(keys?.rows.parts ?? [])]);
  const read: Read = keys
    ? { ...keys, kind: "keys", label: `the rows of version ${snapshot.version}` }
    : WHOLE_TABLE;
  return { removed, added, target, against, layout, read, candidates: new Candidates(job, read.cover) };
}

/** No newer snapshot helps when one of these changes' files is missing, so that must not pass for a conflict. */
export function namingVacuumed<Result>(
  work: Promise<Result>,
  { snapshot }: Target,
  changes: readonly FileChange[],
): Promise<Result> {
  return work.catch((error: unknown) => {
    const file = hasReason(error, "SNAPSHOT_TOO_OLD") ? error.metadata.missing : undefined;
    const paths = changes.flatMap(({ before, after }) => [before ?? [], after ?? []].flat().flatMap(pathsOf));
    if (file === undefined || !paths.includes(file)) throw error;
    const detail = `the file ${file} no longer exists, so version ${snapshot.version} cannot be reverted`;
    throw new LakegateError("FILE_VACUUMED", detail, { metadata: { file, stage: "rows" }, cause: error });
  });
}
