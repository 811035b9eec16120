import { parseColumnPath, parsePredicate } from "../../../lib/expression/parse.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Read } from "../../../lib/tasks/rows.ts";
import { describeRows, keysRead, predicateRead, type RawRows } from "../commit/input.ts";
import type { Job } from "../commit/transaction.ts";
import { inPartitions } from "../statements/planners.ts";
import type { StoredReads } from "./content.ts";
import type { EpochStore } from "./epoch-store.ts";

/** A read set in the caller's own words, which outlast a release where a parsed expression may not. */
export interface GivenReads {
  readonly predicates: readonly string[];
  readonly keySets?: readonly {
    readonly columns: string[];
    readonly raw: RawRows;
    readonly nullsMatch: boolean;
  }[];
  readonly partitionsOf?: number | undefined;
}

export async function storeReads(store: EpochStore, id: string, given: GivenReads): Promise<StoredReads> {
  const keySets = [];
  for (const { raw, ...keySet } of given.keySets ?? []) {
    keySets.push({ ...keySet, encoding: raw.encoding, path: await store.keepRows(id, raw.part) });
  }
  return { predicates: [...given.predicates], keySets, partitionsOf: given.partitionsOf };
}

export async function loadReads(
  job: Job,
  { layout }: Snapshot,
  stored: StoredReads,
  added: readonly NewFile[],
): Promise<Read[]> {
  const { fields, location } = layout;
  const reads = stored.predicates.map((text) =>
    predicateRead(text, parsePredicate(text, { target: fields })),
  );
  for (const { columns, path, encoding, nullsMatch } of stored.keySets) {
    const rows = await describeRows(job, { part: { kind: "table", table: location, path }, encoding }, []);
    const paths = columns.map((name) => parseColumnPath(name, fields));
    reads.push(await keysRead(job, paths, rows, nullsMatch));
  }
  if (stored.partitionsOf !== undefined) {
    const cover = inPartitions(layout, added.slice(0, stored.partitionsOf));
    reads.push(predicateRead("the overwritten partitions", cover));
  }
  return reads;
}
