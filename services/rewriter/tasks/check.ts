import { runsOf, sumBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import { termsOf } from "../../../lib/expression/limits.ts";
import { difference } from "../../../lib/table/positions.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { NO_ROWS, type Part } from "../../../lib/tasks/rows.ts";
import type { Checked, Finding, ImagePair, TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { inKeySet, readCarried } from "../carried.ts";
import { columnList, rowJson, scanFilters, sqlOf } from "../columns.ts";
import { identityOf, sameRow } from "../exact.ts";
import { deletedPositions, liveSlice } from "../read/deletes.ts";
import { readSlices, type Slice } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";

export type Image = Slice & { readonly weight: 1 | -1 };

interface Side {
  readonly winner: number;
  readonly weight: 1 | -1;
}

/** From the gravest down. */
const CHANGES = ["own-row-removed", "removed", "added"] as const;
const MAX_ROW_CHARACTERS = 1_000;
/** DuckDB gives each term a vector of its own in each thread, outside its memory limit. */
const TERMS_PER_QUERY = 4_000;

interface Single extends Omit<Checked, "winners"> {
  readonly layout: Layout;
  readonly winners: readonly (TaskInput<"check">["winners"][number] & { checksReads: boolean })[];
}

export async function check(workspace: Workspace, input: TaskInput<"check">): Promise<TaskOutput<"check">> {
  const changes = input.winners.flatMap((winner) => winner.changes);
  if (sumBy(changes, ({ before, after }) => (before ?? after)?.sizeBytes ?? 0) > input.maxBytes)
    return "over_budget";
  const findings = [];
  for (const each of input.transactions) {
    const winners = each.winners.map(({ index, checksReads }) => ({
      ...present(input.winners[index], "a winner"),
      checksReads,
    }));
    const found = await checkOne(workspace, { ...each, layout: input.layout, winners });
    findings.push(found && { ...found, winner: present(each.winners[found.winner], "a winner").index });
  }
  return findings;
}

async function checkOne(workspace: Workspace, input: Single): Promise<Finding | undefined> {
  const finding = await firstFinding(workspace, input);
  const winner = finding && input.winners[finding.winner];
  if (!winner?.known || winner.changes.length === 0) return finding;
  // A known change does not say in which file a row lay.
  const winners = input.winners.map((each) => (each === winner ? { ...each, known: undefined } : each));
  return firstFinding(workspace, { ...input, winners });
}

/** The gravest finding of the earliest winner. A long read set takes several queries. */
async function firstFinding(workspace: Workspace, input: Single): Promise<Finding | undefined> {
  const [first = [], ...later] = runsOf(input.reads, TERMS_PER_QUERY, ({ cover }) => termsOf(cover));
  let best = await findingFor(workspace, { ...input, reads: first });
  let offset = first.length;
  for (const reads of later) {
    const found = await findingFor(workspace, { ...input, reads, ownRows: NO_ROWS });
    if (found && (!best || rankOf(found) < rankOf(best)))
      best = { ...found, read: offset + present(found.read, "a read") };
    offset += reads.length;
  }
  return best;
}

function rankOf({ winner, change }: Finding): number {
  return winner * CHANGES.length + CHANGES.indexOf(change);
}

/**
 * Sums the weights of the rows that matter, for each winner and each distinct row value. Both images are
 * branches of one query, so they are read at the same time, and a failure of either gives no verdict.
 */
async function findingFor(workspace: Workspace, input: Single): Promise<Finding | undefined> {
  const { layout, winners, ownRows } = input;
  const { fields } = layout;
  const images: (Image & Side)[] = [];
  const carried: (Side & { part: Part })[] = [];
  for (const [winner, { changes, known }] of winners.entries()) {
    for (const part of known?.removed.parts ?? []) carried.push({ winner, weight: -1, part });
    for (const part of known?.added.parts ?? []) carried.push({ winner, weight: 1, part });
    for (const pair of known ? [] : changes) {
      for (const image of await imagesOf(workspace, layout, pair)) images.push({ ...image, winner });
    }
  }
  const sides = [...images, ...carried];
  const branches =
    images.length > 0
      ? [`SELECT _slice, ${columnList(fields)} FROM ${await readSlices(workspace, layout, images)}`]
      : [];
  if (carried.length > 0) {
    const from = await readCarried(workspace, fields, { parts: carried.map(({ part }) => part) });
    branches.push(`SELECT ${images.length} + _part AS _slice, ${columnList(fields)} FROM ${from}`);
  }
  if (branches.length === 0) return undefined;

  const reads = [];
  for (const read of input.reads)
    reads.push(read.kind === "keys" ? await inKeySet(workspace, read) : sqlOf(read.cover));
  const isRead = reads.join(" OR ") || "false";
  const covers = input.reads.map(({ cover }) => cover);
  const arePredicates = input.reads.length > 0 && input.reads.every(({ kind }) => kind === "predicate");
  const scanFilter = arePredicates ? scanFilters(covers).join(" OR ") : isRead;
  const own = ownRows.rowCount > 0 ? await readCarried(workspace, fields, ownRows) : undefined;
  const isOwn = own ? `EXISTS (FROM ${own} own WHERE ${sameRow(fields, "own", "image")})` : "false";
  // Own rows nearly always match the read set, which alone can be pushed into the scan: then only the
  // predicates' columns are read of most rows.
  const readsSuffice =
    !own ||
    (images.length > 0 &&
      (await workspace.rows(`SELECT 1 FROM ${own} WHERE (${isRead}) IS NOT TRUE LIMIT 1`)).length === 0);
  const perImage = (factOf: (side: Side) => unknown): string =>
    `[${sides.map(factOf).join(", ")}][_slice + 1]`;
  const firstRead =
    reads.length > 0
      ? `CASE ${reads.map((sql, index) => `WHEN ${sql} THEN ${index}`).join(" ")} END`
      : "NULL";

  const [found] = await workspace.rows(`
    WITH weighted AS (
      SELECT ${perImage(({ winner }) => winner)} AS _winner, ${perImage(({ weight }) => weight)} AS _weight,
        ${perImage(({ winner }) => winners[winner]?.checksReads)} AS _checks_reads,
        _slice, (${firstRead})::INTEGER AS _read, ${isOwn} AS _own, ${columnList(fields)}
      FROM (${branches.join(" UNION ALL ")}) image
      ${readsSuffice ? `WHERE ${scanFilter}` : ""}
    ), summed AS (
      SELECT _winner, sum(_weight) AS _sum, bool_or(_own) AS _is_own,
        min(_read) FILTER (_checks_reads) AS _first_read,
        min(_slice) FILTER (_weight < 0) AS _removed_from, min(_slice) FILTER (_weight > 0) AS _added_to,
        ${columnList(fields)}
      FROM weighted WHERE _own OR _read IS NOT NULL
      GROUP BY _winner, ${identityOf(fields).join(", ")}
    )
    SELECT _winner, _change, _first_read, CASE WHEN _sum < 0 THEN _removed_from ELSE _added_to END,
      left(${rowJson(fields)}, ${MAX_ROW_CHARACTERS})
    FROM (
      SELECT CASE WHEN _sum > 0 THEN 2 WHEN _is_own THEN 0 ELSE 1 END AS _change, * FROM summed
      WHERE (_sum < 0 AND _is_own) OR (_sum <> 0 AND _first_read IS NOT NULL)
      ORDER BY _winner, _change LIMIT 1
    )`);
  if (!found) return undefined;
  const [winner, change, read, slice, row] = found;
  return {
    winner: Number(winner),
    change: present(CHANGES[Number(change)], "a kind of change"),
    read: read === null ? undefined : Number(read),
    path: images[Number(slice)]?.file.path ?? "",
    row: String(row),
  };
}

/** The rows that one path loses and gains across a commit. */
export async function imagesOf(
  workspace: Workspace,
  layout: Layout,
  { before, after }: ImagePair,
): Promise<Image[]> {
  if (before && after) {
    // Both ways, since a restore makes deleted rows live again.
    const earlier = await deletedPositions(workspace, layout, before);
    const later = await deletedPositions(workspace, layout, after);
    return [
      { file: before, keep: "only", positions: difference(later, earlier), weight: -1 },
      { file: after, keep: "only", positions: difference(earlier, later), weight: 1 },
    ];
  }
  const file = present(before ?? after, "a side to each change");
  return [{ ...(await liveSlice(workspace, layout, file)), weight: before ? -1 : 1 }];
}
