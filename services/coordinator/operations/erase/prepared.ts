import type { Table } from "../../engine/table.ts";
import { neededPaths } from "../writers/content.ts";
import { writersOf } from "../writers/table-writers.ts";

/** A prepared epoch, or a part of one. It is a promise, so an erasure takes nothing from it. */
export interface Prepared {
  readonly name: string;
  /** Relative to the table, with its final slash. */
  readonly folder: string;
  readonly paths: ReadonlySet<string>;
  /** Set if it read the table. It then needs that version, and has its predicates. */
  readonly readVersion?: bigint | undefined;
}

export async function preparedIn(table: Table): Promise<Prepared[]> {
  const all: Prepared[] = [];
  for (const { writer, record } of await writersOf(table).all()) {
    const { store, name } = writer;
    for (const { id, epoch } of record.prepared) {
      const content = await store.readEpoch(id);
      all.push({
        name: `epoch ${epoch} of the writer ${name}`,
        folder: `${store.folderOf(id)}/`,
        paths: new Set(content && neededPaths(content)),
        readVersion: content?.transaction && BigInt(content.transaction.readVersion),
      });
    }
    for (const { id, epoch, name: part } of record.parts) {
      all.push({
        name: `the part ${part} of epoch ${epoch} of the writer ${name}`,
        folder: `${store.folderOf(id)}/`,
        paths: new Set((await store.readPart(id))?.paths),
      });
    }
  }
  return all;
}

/** How the folders start that a writer's present holder makes. A call may be about to record one of these. */
export async function foldersOfHolders(table: Table): Promise<string[]> {
  return (await writersOf(table).all()).map(({ writer, record }) =>
    writer.store.folderOf(`${record.fence}-`),
  );
}

export function isNeededBy({ folder, paths }: Prepared, path: string): boolean {
  return paths.has(path) || path.startsWith(folder);
}
