import { groupBy } from "../../../lib/collections.ts";
import { joinRows } from "../../../lib/tasks/rows.ts";
import type { NetChange } from "../../../lib/tasks/tasks.ts";
import { commonLabel } from "../rules/group.ts";
import { addedByValue } from "../rules/rebase.ts";
import { SETTINGS, settingOf } from "../rules/settings.ts";
import { liveFiles } from "../rules/tiers.ts";
import {
  countsOf,
  type Fragments,
  hasFragments,
  NO_FRAGMENTS,
  type Transaction,
  transactionOn,
  withUnused,
} from "../rules/transaction.ts";
import type { Combinable, Combination } from "./operation.ts";
import { locateRows } from "./rebase.ts";
import type { Job } from "./table.ts";
import { findChanges, judge, screenAll, type Validation } from "./validation.ts";

/** A transaction that changes more rows than this is repaired alone. */
const MAX_ROWS = 10_000;

/** A transaction that waits to rewrite or mask its files. Several become one, if the row tier proves them independent. */
export class Repair implements Combinable {
  readonly kind = "repair";
  readonly maxSize = 32;
  readonly validation: Validation;

  constructor(validation: Validation) {
    this.validation = validation;
  }

  static of(validation: Validation): Repair | undefined {
    const { base, label, updates, members } = validation.transaction;
    const mayCombine =
      ["delete", "update", "merge"].includes(label) &&
      updates.length === 0 &&
      members.length === 1 &&
      base.layout.changeFolder === undefined &&
      settingOf(base, SETTINGS.tier) === "row";
    return mayCombine ? new Repair(validation) : undefined;
  }

  accepts(other: Combinable): boolean {
    return other instanceof Repair && other.validation.transaction.mode === this.validation.transaction.mode;
  }

  async combine(job: Job, party: readonly Combinable[]): Promise<Combination> {
    const all = party.map((each) => (each as Repair).validation);
    const { head, errors } = await screenAll(job, all);
    const shares = new Map<Validation, Combination["shares"][number]>(errors);
    const screened = all.filter((each) => !shares.has(each));
    const changes = await findChanges(job, screened);
    const small = screened.filter((_, index) => sizeOf(changes[index] as NetChange) <= MAX_ROWS);
    const verdicts = await judge(job, small, true);

    const joined: (Transaction & { readonly change: NetChange })[] = [];
    const paths = new Set<string>();
    const bringers = groupBy(
      all.flatMap(({ transaction }) => transaction.fragments.added),
      ({ path }) => path,
    );
    for (const [index, validation] of small.entries()) {
      const { transaction, tier } = validation;
      const change = validation.change as NetChange;
      const own = transaction.fragments.added.map(({ path }) => path);
      const verdict = verdicts[index];
      if (verdict || own.some((path) => paths.has(path))) {
        shares.set(validation, verdict instanceof Error ? verdict : "again");
        continue;
      }
      for (const path of own) paths.add(path);
      // Files are rewritten anyway, and taking the new rows in spares the table a small file for each transaction.
      // A file that two of them bring, or that the table has, stays a file, so that its second coming is refused.
      const isFolded =
        transaction.mode === "copy-on-write" &&
        change.removed.rowCount > 0 &&
        own.every((path) => bringers.get(path)?.length === 1 && !head.files.get(path));
      const fragments = isFolded
        ? { ...NO_FRAGMENTS, rows: change.added }
        : addedByValue(transaction.fragments, change);
      const unusedFiles = fragments.added.length > 0 ? [] : own;
      shares.set(validation, {
        ...countsOf(transaction),
        rebased: true,
        unusedFiles,
        tier: joined.length > 0 ? "row" : tier,
      });
      joined.push({
        ...withUnused(transaction, unusedFiles),
        reads: validation.footprint.reads,
        fragments,
        change,
      });
    }
    const answers = all.map((each) => shares.get(each) ?? "alone");
    if (joined.length === 0) return { transaction: undefined, shares: answers };

    const removed = joinRows(joined.map(({ change }) => change.removed));
    const files = new Map(
      small.flatMap(({ footprint }) => liveFiles(footprint, head)).map((file) => [file.path, file]),
    );
    const fragments: Fragments = {
      added: joined.flatMap((each) => each.fragments.added),
      removed: [],
      thinned: await locateRows(job, head.layout, head.version, removed, [...files.values()]),
      rows: joinRows(joined.map((each) => each.fragments.rows)),
    };
    const transaction = transactionOn(head, {
      reads: joined.flatMap(({ reads }) => reads),
      fragments,
      change: { removed, added: joinRows(joined.map(({ change }) => change.added)), cancelledRows: 0 },
      mode: this.validation.transaction.mode,
      label: hasFragments(fragments) ? commonLabel(joined.map(({ label }) => label)) : "empty",
      members: joined.flatMap(({ members }) => members),
    });
    return { transaction, shares: answers };
  }
}

function sizeOf({ removed, added }: NetChange): number {
  return removed.rowCount + added.rowCount;
}
