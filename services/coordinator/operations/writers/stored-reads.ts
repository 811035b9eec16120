import { parsePredicate } from "../../../../lib/expression/parse.ts";
import { partitionsRead } from "../../../../lib/expression/partitions.ts";
import type { Expression } from "../../../../lib/expression/tree.ts";
import type { NewFile } from "../../../../lib/table/file.ts";
import { formatName } from "../../../../lib/table/schema.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Read } from "../../../../lib/tasks/rows.ts";
import type { Job } from "../../engine/table.ts";
import { predicateRead } from "../../rules/tiers.ts";
import { describeRows, narrowed } from "../input.ts";
import { matchingRead } from "../statements/matching.ts";
import type { StoredReads } from "./content.ts";
import type { EpochStore } from "./epoch-store.ts";

/** Keeps a read set in the caller's own words, which outlast a release where a parsed expression may not. */
export async function storeReads(
  store: EpochStore,
  id: string,
  reads: readonly Read[],
  filesAdded: number,
): Promise<StoredReads> {
  const stored: StoredReads = { predicates: [], keySets: [] };
  for (const read of reads) {
    if (read.kind === "keys") {
      const columns = read.keys.map(({ column }) => column.map(({ name }) => formatName(name)).join("."));
      const { matching } = read;
      const keys = matching
        ? { columns: [...matching.on], nullsMatch: matching.nullSafeKeys, onCondition: matching.onCondition }
        : { columns, nullsMatch: read.nullsMatch, where: read.within?.text };
      for (const part of read.rows.parts) {
        stored.keySets.push({
          ...keys,
          encoding: "parquet",
          path: await store.keepRows(id, part),
        });
      }
    } else if (read.text === undefined) stored.partitionsOf = filesAdded;
    else stored.predicates.push(read.text);
  }
  return stored;
}

export async function loadReads(
  job: Job,
  base: Snapshot,
  stored: StoredReads,
  added: readonly NewFile[],
): Promise<Read[]> {
  const { layout } = base;
  const { fields, location } = layout;
  const parse = (text: string): Expression => parsePredicate(text, { target: fields });
  const reads = stored.predicates.map((text) => predicateRead(text, parse(text)));
  for (const { columns, path, encoding, nullsMatch, where, onCondition } of stored.keySets) {
    const rows = await describeRows(
      job,
      base,
      { part: { kind: "table", table: location, path }, encoding },
      [],
    );
    const { read } = await matchingRead(
      job,
      { on: columns, nullSafeKeys: nullsMatch, onCondition },
      rows,
      fields,
    );
    reads.push(narrowed(read, where, parse));
  }
  if (stored.partitionsOf !== undefined)
    reads.push(partitionsRead(layout, added.slice(0, stored.partitionsOf)));
  return reads;
}
