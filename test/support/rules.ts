import { parseSchema } from "../../lib/expression/ddl.ts";
import { parsePredicate } from "../../lib/expression/parse.ts";
import { asDataFile } from "../../lib/table/file.ts";
import { FileIndex } from "../../lib/table/file-index.ts";
import { positionsOf } from "../../lib/table/positions.ts";
import { footprintOf, predicateRead } from "../../services/coordinator/rules/tiers.ts";
import { NO_FRAGMENTS, transactionOn } from "../../services/coordinator/rules/transaction.ts";

// A table of `id` and `p`, partitioned by `p`, as plain values for the rules.

export const FIELDS = parseSchema("id bigint, p bigint");
const [ID, P] = FIELDS;
const SPEC = {
  id: 0,
  fields: [{ name: "p", sourceId: P.id, transform: { kind: "identity" }, type: P.type }],
};

/** A file of partition `p` whose ids go from `min` to `max`. */
export function file(path: string, min: number, max: number, p = 0) {
  const columns = new Map([[ID.id, { min: BigInt(min), max: BigInt(max), nullCount: 0 }]]);
  const written = {
    path,
    sizeBytes: 1,
    rowCount: max - min + 1,
    partition: { spec: SPEC, values: [BigInt(p)] },
    columns,
  };
  return { ...written, ...asDataFile(written) };
}

export const withDeletes = (given, id = "deletes") => ({
  ...given,
  deletes: [{ kind: "inline", id, rowCount: 1 }],
});

export function snapshot(files = [], { layout = {}, ...more } = {}) {
  return {
    tableId: "table",
    version: 1n,
    layout: { fields: FIELDS, spec: SPEC, writtenFieldIds: "all", ...layout },
    properties: {},
    constraints: [],
    files: FileIndex.of(new Map(files.map((each) => [each.path, each]))),
    protocolKey: "1",
    metadataKey: "1",
    policy: () => ({ mode: "copy-on-write" }),
    ...more,
  };
}

export const read = (where: string) => predicateRead(where, parsePredicate(where, { target: FIELDS }));

/** It reads `where`, takes the first row of each of `takes`, and adds `adds`. */
export function transaction({
  where = undefined,
  takes = [],
  adds = [],
  base = snapshot(takes),
  ...more
} = {}) {
  const thinned = takes.map((each) => ({ file: each, positions: positionsOf([0]) }));
  return transactionOn(base, {
    reads: where ? [read(where)] : [],
    fragments: { ...NO_FRAGMENTS, added: adds, thinned },
    label: takes.length > 0 || where ? "merge" : "append",
    members: [{ operation: "test" }],
    ...more,
  });
}

/** The same with its files written: those that it takes from are removed. */
export function proposal(given = {}) {
  const planned = transaction(given);
  const edits = { added: given.adds ?? [], removed: given.takes ?? [], masked: [] };
  return { transaction: planned, validAt: planned.base, footprint: footprintOf(planned), edits };
}

export const appending = (after) => ({ changes: [{ after }], blindAppend: true });
export const replacing = (before, ...later) => ({
  changes: [{ before }, ...later.map((after) => ({ after }))],
  blindAppend: false,
});
