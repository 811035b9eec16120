import { z } from "zod";
import { sleep } from "../../../lib/environment.ts";
import { decodeRecord, encodeRecord } from "../../../lib/storage/record-chain.ts";
import { BINDING_TRUST_MS, tableNotFound } from "../tables/open-tables.ts";
import type { Binding, TableEntry } from "../tables/registry.ts";
import type { Catalog } from "./catalog.ts";
import { nameTaken } from "./catalog.ts";

// A rename takes three conditional records: the old name notes its intent, the new name is bound, and the old
// one is freed. Whoever finds an intent carries it through. So after a crash the table has one of the names or
// both, never neither, and until the end the old name cannot be used to purge it.

const INTENT = "renamingTo";
const ORIGIN = "renamedFrom";

const intentSchema = z.object({
  formatVersion: z.literal(1),
  name: z.string(),
  /** The new name's last record when it was found free. Only the next can be this rename's. */
  sequence: z.number(),
  ownsFolder: z.boolean(),
});

type Intent = z.infer<typeof intentSchema>;

/** What a name stands for, once any rename away from it is over. */
export async function lookUpSettled(catalog: Catalog, name: string): Promise<Binding | undefined> {
  for (;;) {
    const binding = await catalog.registry.lookUp(name);
    if (!binding || !intentOf(name, binding)) return binding;
    await finish(catalog, name, binding);
  }
}

export function isBeingRenamed(entry: TableEntry): boolean {
  return entry.options?.[INTENT] !== undefined;
}

/** A table that is not `isMeant` counts as missing. */
export async function renameTable(
  catalog: Catalog,
  from: string,
  to: string,
  isMeant: (entry: TableEntry) => boolean,
): Promise<void> {
  const interrupted = await catalog.registry.lookUp(from);
  if (interrupted && intentOf(from, interrupted)?.name === to && (await finish(catalog, from, interrupted)))
    return;
  for (;;) {
    const source = await lookUpSettled(catalog, from);
    const entry = source?.content.table;
    if (!entry || !isMeant(entry)) throw tableNotFound(from);
    const { [ORIGIN]: origin, ...options } = entry.options ?? {};
    if (origin !== undefined) await lookUpSettled(catalog, origin);
    const target = await lookUpSettled(catalog, to);
    if (target?.content.table) throw nameTaken(to);
    const intent: Intent = {
      formatVersion: 1,
      name: to,
      sequence: target?.sequence ?? 0,
      ownsFolder: entry.ownsFolder,
    };
    const noted = {
      ...entry,
      ownsFolder: false,
      options: { ...options, [INTENT]: Buffer.from(encodeRecord(intent)).toString() },
    };
    const binding = await catalog.registry.bind(from, source, noted);
    if (binding && (await finish(catalog, from, binding))) return;
  }
}

function intentOf(name: string, { content }: Binding): Intent | undefined {
  const text = content.table?.options?.[INTENT];
  return text === undefined
    ? undefined
    : decodeRecord(Buffer.from(text), intentSchema, `the rename of ${name}`);
}

/** False if another table took the new name first. This one then keeps its old name. */
async function finish(catalog: Catalog, from: string, source: Binding): Promise<boolean> {
  const { registry, tables, context } = catalog;
  const [intent, noted] = [intentOf(from, source), source.content.table];
  if (!intent || !noted) return false;
  const { [INTENT]: _intent, ...options } = noted.options ?? {};
  const entry = { ...noted, options, ownsFolder: intent.ownsFolder };
  let target = await registry.lookUp(intent.name);
  if ((target?.sequence ?? 0) === intent.sequence) {
    const moved = { ...entry, options: { ...options, [ORIGIN]: from } };
    target = (await registry.bind(intent.name, target, moved)) ?? (await registry.lookUp(intent.name));
  }
  const holder = target?.content.table;
  const isMoved = holder?.tableId === entry.tableId && holder.options?.[ORIGIN] === from;
  await registry.bind(from, source, isMoved ? null : entry);
  tables.unload(from);
  if (isMoved) await sleep(context.environment, BINDING_TRUST_MS);
  return isMoved;
}
