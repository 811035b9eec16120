import type { Counts, Intent } from "../checker/history.ts";
import { without } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import { someIsolation } from "./choices.ts";
import type { Client } from "./client.ts";
import { having, STATEMENTS, type Write, type WriteMaker } from "./statements.ts";

/** One table's entry in a transaction, whose statements each act on what those before it leave. */
export function entryOf({ table }: Run, statements: readonly Write[]): Write {
  const intents = statements.map(({ intent }) => intent);
  const effect: Intent["effect"] = (stored, definition) => {
    const all = { removed: [], added: [], counts: { rowsInserted: 0, rowsUpdated: 0, rowsDeleted: 0 } };
    let rows = stored;
    for (const intent of intents) {
      const { removed, added, counts } = intent.effect(rows, definition);
      rows = [...without(rows, removed), ...added];
      all.removed.push(...removed);
      all.added.push(...added);
      for (const [kind, count] of Object.entries(counts as Counts)) all.counts[kind] += count;
    }
    return all;
  };
  return {
    method: "transact",
    fields: {
      table: table.name,
      steps: statements.map(({ method, fields }) => ({ kind: { case: method, value: fields } })),
    },
    intent: {
      reads: intents.flatMap(({ reads }) => reads),
      isFree: true,
      isBlind: intents.every(({ isBlind }) => isBlind),
      fits: (definition) => intents.every(({ fits }) => fits?.(definition) !== false),
      effect,
    },
  };
}

function someEntry(run: Run, random: Random, most: number): Write {
  const read = random.chance(0.5) ? run.table.recentVersion(random) : undefined;
  const { definition } = read ?? run.table.observer.newest;
  const statements = Array.from({ length: random.between(1, most) }, () =>
    random.pick(STATEMENTS)(run, random, definition),
  );
  const entry = entryOf(run, statements);
  return read ? having(entry, read, someIsolation(random)) : entry;
}

/** `theirs` is for the run's other side. */
export function transactionOf(run: Run, ours: Write, theirs?: Write): Write {
  const tables = [ours.fields, ...(theirs ? [theirs.fields] : [])];
  return { ...ours, fields: { tables }, partner: theirs && { run: otherSideOf(run), intent: theirs.intent } };
}

export function otherSideOf(run: Run): Run {
  return run.sides.find((side) => side !== run) as Run;
}

export const steps: WriteMaker = (run, random) => transactionOf(run, someEntry(run, random, 4));

export const across: WriteMaker = (run, random) =>
  transactionOf(run, someEntry(run, random, 2), someEntry(otherSideOf(run), random, 2));

/** The versions must be no older than the call. Whether they halve a transaction is known only in the end. */
export async function versions(client: Client): Promise<void> {
  const {
    sides,
    across: { cuts },
    violations,
    world,
  } = client.run;
  for (let left = 4; left > 0; left--) {
    const existing = sides.map(({ table }) => table.observer.newest.number);
    const { reply } = await client.call("getVersions", { tables: sides.map(({ table }) => table.name) });
    const cut = reply?.tables.map(({ version }) => Number(version));
    if (cut) cuts.push(cut);
    if (cut?.some((number: number, at: number) => number < existing[at]))
      violations.push(`fresh: GetVersions gave ${cut} when ${existing} existed`);
    await world.scheduler.sleep(client.random.below(20));
  }
}
