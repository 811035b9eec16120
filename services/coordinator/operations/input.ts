import { sumBy } from "../../../lib/collections.ts";
import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import { and } from "../../../lib/expression/build.ts";
import { termsOf } from "../../../lib/expression/limits.ts";
import { parseColumnPath, parsePredicate } from "../../../lib/expression/parse.ts";
import { keyFields, keysOf } from "../../../lib/expression/source-columns.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { ReadSet } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import { Isolation as IsolationName, type Rows } from "../../../lib/gen/lakegate/v1/common_pb.ts";
import { type ColumnPath, type Field, pathName } from "../../../lib/table/schema.ts";
import type { Isolation, Snapshot } from "../../../lib/table/snapshot.ts";
import type { InputRows, Part, Read } from "../../../lib/tasks/rows.ts";
import type { Job } from "../engine/table.ts";
import { predicateRead, WHOLE_TABLE } from "../rules/tiers.ts";
import { type SourceTables, TableSource } from "./source-tables.ts";

// The parts of a request that commits and statements share, checked against a snapshot.

/** A caller's rows, not yet looked at. */
export type RawRows = SentRows | TableSource;

export interface SentRows {
  readonly part: Part;
  readonly encoding: "parquet" | "arrow";
  /** Parquet files of the same schema. */
  readonly more?: readonly Part[];
}

export function rawRows(tableLocation: string, rows: Rows | undefined, sources: SourceTables): RawRows {
  const source = rows?.source;
  if (source?.case === undefined) throw new LakegateError("BAD_REQUEST", "the request has no rows");
  if (source.case === "fromTable") return new TableSource(source.value, sources);
  if (source.case === "stagedPath") {
    return { part: { kind: "table", table: tableLocation, path: source.value }, encoding: "parquet" };
  }
  return {
    part: { kind: "inline", bytes: source.value },
    encoding: source.case === "parquet" ? "parquet" : "arrow",
  };
}

/** `assignedTo` are the columns of `base` that take the values of their namesakes among the rows. */
export async function describeRows(
  job: Job,
  base: Snapshot,
  raw: RawRows,
  assignedTo: readonly Field[],
): Promise<InputRows> {
  const { tasks } = job.table.context;
  if (raw instanceof TableSource) {
    const { parts, fields } = await raw.scan(job, base);
    const files = { part: present(parts[0], "a part"), more: parts.slice(1) };
    return tasks.run("describe", { ...files, encoding: "parquet", fields, assignedTo }, job.signal);
  }
  const rows = await tasks.run("describe", { ...raw, assignedTo }, job.signal);
  if (raw.encoding === "arrow") job.temporaryFiles.addParts(rows.parts);
  return rows;
}

export async function keysRead(
  job: Job,
  columns: readonly ColumnPath[],
  rows: InputRows,
  nullsMatch: boolean,
): Promise<Extract<Read, { kind: "keys" }>> {
  const keys = keysOf(columns, rows.fields);
  const keySet = await job.table.context.tasks.run("cover", { rows, keys, nullsMatch }, job.signal);
  return { kind: "keys", label: `the keys (${columns.map(pathName).join(", ")})`, ...keySet };
}

/** Only those of a key set's rows that match `text`, if there is one. */
export function narrowed(
  read: Extract<Read, { kind: "keys" }>,
  text: string | undefined,
  parse: (text: string) => Expression,
): Read {
  if (text === undefined) return read;
  const { label, cover: condition } = predicateRead(text, parse(text));
  return {
    ...read,
    label: `${read.label} where ${label}`,
    cover: and([read.cover, condition]),
    within: { text, condition },
  };
}

const ISOLATIONS = new Map<number, Isolation>([
  [IsolationName.SERIALIZABLE, "serializable"],
  [IsolationName.WRITE_SERIALIZABLE, "write-serializable"],
  [IsolationName.SNAPSHOT, "snapshot"],
]);

export function isolationOf(requested: IsolationName, otherwise: Isolation): Isolation {
  const isolation = requested === IsolationName.UNSPECIFIED ? otherwise : ISOLATIONS.get(requested);
  if (!isolation) throw new LakegateError("BAD_REQUEST", `${requested} is not an isolation level`);
  return isolation;
}

/** With no read set, a transaction that removes rows has read the whole table. */
export async function readsOf(
  job: Job,
  base: Snapshot,
  readSet: ReadSet | undefined,
  removesRows: boolean,
  sources: SourceTables,
): Promise<Read[]> {
  if (readSet ? readSet.wholeTable : removesRows) return [WHOLE_TABLE];
  const { predicates = [], keySets = [] } = readSet ?? {};
  assertWithin(predicates.length + keySets.length, LIMITS.reads, "predicates and key sets");
  const { fields, location } = base.layout;
  assertWithin(
    sumBy(predicates, ({ length }) => length) + sumBy(keySets, ({ where = "" }) => where.length),
    LIMITS.readCharacters,
    "characters in the predicates",
  );
  let terms = 0;
  const parse = (text: string): Expression => {
    const predicate = parsePredicate(text, { target: fields });
    terms += termsOf(predicate);
    assertWithin(terms, LIMITS.readTerms, "or more terms in the predicates");
    return predicate;
  };
  const reads = predicates.map((text) => predicateRead(text, parse(text)));
  for (const keySet of keySets) {
    const columns = keySet.columns.map((name) => parseColumnPath(name, fields));
    assertWithin(keySet.moreStagedPaths.length, LIMITS.files, "files in a key set");
    const more = keySet.moreStagedPaths.map((path) => ({ kind: "table", table: location, path }) as const);
    const raw = rawRows(location, keySet.rows, sources);
    if (raw instanceof TableSource) {
      if (more.length > 0)
        throw new LakegateError("BAD_REQUEST", "a key set takes fromTable or moreStagedPaths, not both");
      const read = raw.readOf(job, base);
      if (read) reads.push(read);
    }
    const rows = await describeRows(
      job,
      base,
      raw instanceof TableSource ? raw : { ...raw, more },
      keyFields(columns),
    );
    assertWithin(rows.rowCount, LIMITS.keySetRows, "rows in a key set");
    reads.push(narrowed(await keysRead(job, columns, rows, true), keySet.where, parse));
  }
  return reads;
}

export interface Upload {
  readonly raw: SentRows;
  /** The SHA-256 of the bytes, in hexadecimal. */
  readonly hash: string;
}
