import { groupBy, runsOf, sumBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { NO_ROWS } from "../../../lib/tasks/rows.ts";
import type { Checked, TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { Budget, OverBudget } from "../check/budget.ts";
import { type Checking, candidatesOf, winnersImages } from "../check/candidates.ts";
import { rowTexts } from "../check/row-texts.ts";
import { findMatches, type Match, type Side } from "../check/sums.ts";
import type { Workspace } from "../workspace.ts";

type Winners = TaskInput<"check">["winners"];

/** From the gravest down. */
const CHANGES = ["own-row-removed", "removed", "added"] as const;
/** Winners are summed in runs of about this many rows, so that an early conflict spares the later ones. */
const ROWS_PER_RUN = 1_000_000;

export async function check(workspace: Workspace, input: TaskInput<"check">): Promise<TaskOutput<"check">> {
  const { layout, winners, transactions } = input;
  const checking = { workspace, layout, budget: new Budget(workspace, layout, input.maxBytes) };
  const refusals = await unlessOverBudget(refusalsOf(checking, winners, transactions));
  if (!refusals) return "over_budget";
  const rows = await rowTexts(checking, winners, [...refusals.values()]);
  // The verdicts stand even if there is no budget left to name their files.
  const paths = await unlessOverBudget(pathsOfKnown(checking, winners, transactions, refusals));
  return transactions.map((_, index) => {
    const match = refusals.get(index);
    if (!match) return undefined;
    const { side, change, read } = match;
    const path = "file" in side ? side.file.path : (paths?.get(index) ?? "");
    const position = "file" in side ? match.position : undefined;
    return { winner: side.winner, change, read, path, position, ...present(rows.get(match), "a row") };
  });
}

function unlessOverBudget<Result>(work: Promise<Result>): Promise<Result | undefined> {
  return work.catch((error) => {
    if (error instanceof OverBudget) return undefined;
    throw error;
  });
}

/** By transaction, the gravest match of its earliest winner that has one. */
async function refusalsOf(
  checking: Checking,
  winners: Winners,
  given: readonly Checked[],
): Promise<Map<number, Match>> {
  const transactions = given.map(withoutIdleParts);
  const needed = new Set(transactions.flatMap((each) => each.winners.map(({ index }) => index)));
  const changes = winners.map(({ changes, known }, index) => (known || !needed.has(index) ? [] : changes));
  const candidates = await candidatesOf(checking, transactions, await winnersImages(checking, changes));
  const suspects = winners.flatMap(({ known }, winner) => {
    const images = candidates[winner] ?? [];
    const { removed = NO_ROWS, added = NO_ROWS } = known ?? {};
    const sides: Side[] = [
      ...images.map((image) => ({ ...image, winner })),
      ...removed.parts.map((part) => ({ part, weight: -1 as const, winner })),
      ...added.parts.map((part) => ({ part, weight: 1 as const, winner })),
    ];
    const rowCount = sumBy(images, ({ positions }) => countOf(positions)) + removed.rowCount + added.rowCount;
    return needed.has(winner) ? [{ sides, rowCount }] : [];
  });

  const refusals = new Map<number, Match>();
  for (const [at, run] of [...runsOf(suspects, ROWS_PER_RUN, ({ rowCount }) => rowCount)].entries()) {
    if (transactions.every((each, index) => refusals.has(index) || each.winners.length === 0)) break;
    if (at > 0) checking.workspace.release();
    const matches = await findMatches(
      checking,
      transactions,
      run.flatMap(({ sides }) => sides),
    );
    for (const [index, own] of groupBy(matches, ({ transaction }) => transaction)) {
      const refusal = refusals.get(index) ?? gravest(present(transactions[index], "a transaction"), own);
      if (refusal) refusals.set(index, refusal);
    }
  }
  return refusals;
}

/** Leaves out the reads, rows and winners that cannot give a finding. */
function withoutIdleParts({ reads, ownRows, winners }: Checked): Checked {
  const risky = winners.filter(
    ({ checksReads }) => ownRows.rowCount > 0 || (checksReads && reads.length > 0),
  );
  return {
    reads: risky.some(({ checksReads }) => checksReads) ? reads : [],
    ownRows: risky.length > 0 ? ownRows : NO_ROWS,
    winners: risky,
  };
}

function gravest({ winners }: Checked, matches: readonly Match[]): Match | undefined {
  const checksReads = new Map(winners.map(({ index, checksReads }) => [index, checksReads]));
  const rankOf = ({ side, change }: Match): number => side.winner * CHANGES.length + CHANGES.indexOf(change);
  const [first, ...others] = matches
    .filter(({ side: { winner }, change }) =>
      change === "own-row-removed" ? checksReads.has(winner) : checksReads.get(winner),
    )
    .sort((left, right) => rankOf(left) - rankOf(right));
  // An own row that was also read is reported with that read.
  const asRead = others.find(({ side, position }) => side === first?.side && position === first.position);
  return first && { ...first, read: first.read ?? asRead?.read };
}

/** A known change does not say in which file a row lay. Its winner's files are read only if several come into question. */
async function pathsOfKnown(
  checking: Checking,
  winners: Winners,
  transactions: readonly Checked[],
  refusals: ReadonlyMap<number, Match>,
): Promise<Map<number, string>> {
  const paths = new Map<number, string>();
  const again = transactions.map((each): Checked => ({ ...each, winners: [] }));
  for (const [index, { side }] of refusals) {
    if ("file" in side) continue;
    const [images = []] = await winnersImages(checking, [present(winners[side.winner], "a winner").changes]);
    const [only, second] = images.filter(({ weight }) => weight === side.weight);
    const refused = present(transactions[index], "a transaction");
    if (second)
      again[index] = { ...refused, winners: refused.winners.filter((each) => each.index === side.winner) };
    else if (only) paths.set(index, only.file.path);
  }
  const unknown = winners.map(({ changes }) => ({ changes }));
  for (const [index, { side }] of await refusalsOf(checking, unknown, again))
    if ("file" in side) paths.set(index, side.file.path);
  return paths;
}
