import { LakegateError, present } from "../../../../lib/errors.ts";
import { quoting } from "../../../../lib/quoting.ts";
import type { Commit } from "../../../../lib/table/change.ts";
import type { FileChange } from "../../../../lib/table/file.ts";
import { mayHoldMatch } from "../../../../lib/table/file-search.ts";
import { positionsOf } from "../../../../lib/table/positions.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { type FileRows, type ImagePair, NO_ROWS, type TableRows } from "../../../../lib/tasks/rows.ts";
import type { Checked } from "../../../../lib/tasks/tasks.ts";
import type { Job } from "../../engine/table.ts";
import { conflictWith, narrowedTo, placeIn } from "../../rules/conflicts.ts";
import { SETTINGS, settingOf } from "../../rules/settings.ts";
import { sidesOf } from "../../rules/tiers.ts";
import { holds } from "../../rules/transaction.ts";
import { pairsUnder } from "./columns.ts";
import { namingVacuumed, type Reversal } from "./reversal.ts";

/** How many of the latest versions that may have changed a row are read, to name the one that did. */
const MAX_SUSPECTS = 200;

/** The row check finds rows that were taken away. A row that has come back was taken away, looking backwards. */
const WAYS = [
  {
    reason: "CONCURRENT_DELETE_DELETE",
    deed: "deleted or changed",
    undone: "added",
    rowsOf: ({ removed }: Reversal): TableRows => removed,
    facing: (pairs: ImagePair[]): ImagePair[] => pairs,
  },
  {
    reason: "CONCURRENT_APPEND",
    deed: "brought back",
    undone: "removed",
    rowsOf: ({ added }: Reversal): TableRows => added,
    facing: (pairs: ImagePair[]): ImagePair[] =>
      pairs.map(({ before, after }) => ({ before: after, after: before })),
  },
] as const;

type Way = (typeof WAYS)[number];

/**
 * Throws if `head` has fewer copies of a row that the version added than the version left, or more of one that it
 * removed. Only the net difference counts, so a later change that was undone is no obstacle.
 */
export async function assertNotChangedAgain(job: Job, head: Snapshot, reversal: Reversal): Promise<void> {
  const { target, layout } = reversal;
  const { version, layout: then } = target.snapshot;
  const changes = await differenceOf(job, head, reversal);
  const pairs = pairsUnder(layout, changes, then, head.layout);
  const winners = WAYS.map(({ facing }) => ({ changes: facing(pairs) }));
  const transactions = WAYS.map(({ rowsOf }, index) => asking(rowsOf(reversal), [index]));
  const input = { layout, winners, transactions, maxBytes: Number.MAX_SAFE_INTEGER };
  const earlier = changes.map(({ before }) => ({ before }));
  const findings =
    changes.length > 0
      ? await namingVacuumed(job.table.context.tasks.run("check", input, job.signal), target, earlier)
      : [];
  if (findings === "over_budget") throw new LakegateError("LIMIT_EXCEEDED", "there is too much to compare");

  const shared = { reverting: String(version), stage: "rows" };
  const finding = findings.find(Boolean);
  if (finding) {
    const { winner, path, position, row, at } = finding;
    const way = present(WAYS[winner], "a way");
    const file = winners[winner]?.changes.find(({ before }) => before?.path === path)?.before;
    const place = {
      file: present(file, "a file"),
      positions: positionsOf([present(position, "a position")]),
    };
    const by = await lastToChange(job, reversal, way, place).catch(() => job.signal.throwIfAborted());
    const what = `${way.deed} a row that it ${way.undone}`;
    const facts = { ...shared, tier: "row", file: path, row };
    const { reason, detail, metadata } = by
      ? conflictWith(way.reason, what, narrowedTo(by, path), facts, "", { place: placeIn(by, path, at) })
      : new LakegateError(way.reason, `a later version ${what}`, { metadata: facts });
    const refusal = `version ${version} cannot be reverted, since ${detail}`;
    throw quoting(new LakegateError(reason, `${refusal}: ${row}`, { metadata }), refusal);
  }
  // Equal rows of other versions can make up for those that an earlier revert took.
  if (target.revertedBy) {
    const what = `has already reverted version ${version}`;
    throw conflictWith("CONCURRENT_DELETE_DELETE", what, target.revertedBy, { ...shared, tier: "metadata" });
  }
}

function asking(ownRows: TableRows, winners: readonly number[]): Checked {
  return { reads: [], ownRows, winners: winners.map((index) => ({ index, checksReads: false })) };
}

/** How the files that may hold the rows differ between the version and `head`. */
async function differenceOf(
  { table, signal }: Job,
  head: Snapshot,
  reversal: Reversal,
): Promise<FileChange[]> {
  const { files } = reversal.target.snapshot;
  const earlier = await files.listInTurns(reversal.read.cover, table.context.environment, signal);
  const later = await reversal.candidates.at(head);
  return [
    ...earlier
      .filter((file) => !holds(head, file))
      .map((before) => ({ before, after: head.files.get(before.path) })),
    ...later.filter(({ path }) => !files.get(path)).map((after) => ({ after })),
  ];
}

/** The newest version that changed the row in this way, if the row tier's budget is enough to tell. */
async function lastToChange(
  { table, signal, temporaryFiles }: Job,
  { target, layout, read, against }: Reversal,
  { facing }: Way,
  place: FileRows,
): Promise<Commit | undefined> {
  const suspects: { commit: Commit; changes: ImagePair[] }[] = [];
  let earlier = target.snapshot.layout;
  for await (const { steps } of table.runsAfter(target.snapshot)) {
    for (const { commit, snapshot } of steps) {
      const near = commit.changes.filter((each) =>
        sidesOf(each).some((file) => mayHoldMatch(read.cover, file)),
      );
      const changes = facing(
        pairsUnder(layout, commit.record?.rowsUnchanged ? [] : near, earlier, snapshot.layout),
      );
      if (changes.some(({ before }) => before) && suspects.unshift({ commit, changes }) > MAX_SUSPECTS)
        suspects.pop();
      earlier = snapshot.layout;
    }
  }
  const { tasks } = table.context;
  const taking = { removed: [place], added: [], rows: NO_ROWS };
  const { removed } = present(
    (await tasks.run("net", { layout, transactions: [taking] }, signal))[0],
    "a change",
  );
  temporaryFiles.addParts(removed.parts);
  const input = {
    layout,
    winners: suspects.map(({ changes }) => ({ changes })),
    transactions: [asking(removed, [...suspects.keys()])],
    maxBytes: settingOf(against, SETTINGS.rowTierMaxBytes),
  };
  const answer = await tasks.run("check", input, signal);
  return answer !== "over_budget" && answer[0] ? suspects[answer[0].winner]?.commit : undefined;
}
