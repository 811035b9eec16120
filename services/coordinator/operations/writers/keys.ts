import { sumBy } from "../../../../lib/collections.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { parseColumnPath } from "../../../../lib/expression/parse.ts";
import { quoting } from "../../../../lib/quoting.ts";
import { type NewFile, referenceTo } from "../../../../lib/table/file.ts";
import { type Field, findField, formatType, isFloating, isPrimitive } from "../../../../lib/table/schema.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import { loadFile } from "../../../../lib/table/stored-file.ts";
import { rowChange } from "../../engine/row-tier.ts";
import type { Job } from "../../engine/table.ts";
import type { Transaction } from "../../rules/transaction.ts";
import { coverOfKeys } from "../../rules/updates.ts";
import { keysRead } from "../input.ts";
import type { StoredKeys } from "./content.ts";

/** The table's fields for a writer's key columns. */
export function keyFieldsOf({ fields }: Layout, names: readonly string[]): Field[] {
  const keys = names.map((name) => {
    const [field, member] = [findField(fields, name) ?? parseColumnPath(name, fields)].flat();
    if (!field || member) throw new LakegateError("BAD_REQUEST", `the key ${name} is not a top-level column`);
    if (isPrimitive(field.type) && !isFloating(field.type) && field.type.kind !== "void") return field;
    throw new LakegateError(
      "BAD_REQUEST",
      `${field.name} is ${formatType(field.type)}, which a key cannot be`,
    );
  });
  const twice = keys.find((key, index) => keys.indexOf(key) < index);
  if (twice) throw new LakegateError("BAD_REQUEST", `the key column ${twice.name} is named twice`);
  return keys;
}

/** The keys that an epoch deletes, under the definition that it commits with. */
export interface EpochKeys {
  readonly fields: readonly Field[];
  readonly files: readonly NewFile[];
  /** The files could be the table's equality deletes. */
  readonly fitsAsIs: boolean;
}

export type KeysRead = Awaited<ReturnType<typeof keysRead>>;

export function loadKeys(
  { layout }: Snapshot,
  { columns, files, areEqualityDeletes }: StoredKeys,
): EpochKeys {
  const fields = keyFieldsOf(
    layout,
    columns.map(({ name }) => name),
  );
  return {
    fields,
    files: files.map((file) => loadFile(file, layout.spec)),
    fitsAsIs: areEqualityDeletes && columns.every(({ id }, index) => id === fields[index]?.id),
  };
}

export function readOfKeys(job: Job, { fields, files }: EpochKeys): Promise<KeysRead> {
  const rows = {
    parts: files.map(({ path }) => ({ kind: "table", table: job.table.location, path }) as const),
    fields,
    rowCount: sumBy(files, (file) => file.rowCount),
  };
  return keysRead(
    job,
    fields.map((field) => [field]),
    rows,
    false,
  );
}

export function takesEqualityDeletes(snapshot: Snapshot): boolean {
  return snapshot.hasEqualityDeletes === true && snapshot.policy("merge").mode === "merge-on-read";
}

/** An epoch that read the table says itself which rows go, so one that would double a key is refused. */
export async function assertDoublesNoKey(
  { table, signal }: Job,
  { definition, fragments }: Transaction,
  keyColumns: readonly string[],
): Promise<void> {
  if (fragments.added.length === 0) return;
  const { layout } = definition;
  const { removed, added } = rowChange(fragments);
  const keys = keyFieldsOf(layout, keyColumns);
  const cover = coverOfKeys(keys, fragments.added);
  const files = (await table.head.files.listInTurns(cover, table.context.environment, signal)).map(
    referenceTo,
  );
  const key = await table.context.tasks.run(
    "findDoubledKey",
    { layout, keys, removed, added, files },
    signal,
  );
  if (key === undefined) return;
  const problem = "the epoch would leave two rows with";
  throw quoting(new LakegateError("DUPLICATE_SOURCE_KEY", `${problem} the key ${key}`), `${problem} one key`);
}
