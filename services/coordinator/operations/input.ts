import { sumBy } from "../../../lib/collections.ts";
import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { column } from "../../../lib/expression/build.ts";
import { castTo } from "../../../lib/expression/cast.ts";
import { termsOf } from "../../../lib/expression/limits.ts";
import { parseColumnPath, parsePredicate } from "../../../lib/expression/parse.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { ReadSet } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import { Isolation as IsolationName, type Rows } from "../../../lib/gen/lakegate/v1/common_pb.ts";
import { type ColumnPath, type Field, findField, leafOf, pathName } from "../../../lib/table/schema.ts";
import type { Isolation, Snapshot } from "../../../lib/table/snapshot.ts";
import type { InputRows, Key, Part, Read } from "../../../lib/tasks/rows.ts";
import type { Job } from "../engine/table.ts";
import { predicateRead, WHOLE_TABLE } from "../rules/tiers.ts";

// The parts of a request that commits and statements share, checked against a snapshot.

/** A caller's rows, not yet looked at. */
export interface RawRows {
  readonly part: Part;
  readonly encoding: "parquet" | "arrow";
}

export function rawRows(tableLocation: string, rows: Rows | undefined): RawRows {
  const source = rows?.source;
  if (source?.case === undefined) throw new LakegateError("BAD_REQUEST", "the request has no rows");
  if (source.case === "stagedPath") {
    return { part: { kind: "table", table: tableLocation, path: source.value }, encoding: "parquet" };
  }
  return {
    part: { kind: "inline", bytes: source.value },
    encoding: source.case === "parquet" ? "parquet" : "arrow",
  };
}

/** `assignedTo` are the columns that take the values of their namesakes among the rows. */
export async function describeRows(job: Job, raw: RawRows, assignedTo: readonly Field[]): Promise<InputRows> {
  const rows = await job.table.context.tasks.run("describe", { ...raw, assignedTo }, job.signal);
  if (raw.encoding === "arrow") job.temporaryFiles.addParts(rows.parts);
  return rows;
}

/** A source column as a value of a table column. */
export function sourceValue(source: ColumnPath, target: Field): Expression {
  try {
    return castTo(column(source, "source"), target.type);
  } catch (error) {
    if (!(error instanceof LakegateError)) throw error;
    throw new LakegateError("SCHEMA_MISMATCH", `the column ${target.name}: ${error.detail}`);
  }
}

/** The key columns as the rows may have them. A struct's member is a column named by its path, or in its struct. */
export function keyFields(columns: readonly ColumnPath[]): Field[] {
  const nested = (path: ColumnPath): Field =>
    path.reduceRight((member, parent) => ({ ...parent, type: { kind: "struct", fields: [member] } }));
  return columns.flatMap((path) => [
    { ...leafOf(path), name: pathName(path) },
    ...(path.length > 1 ? [nested(path)] : []),
  ]);
}

function keyInRows(key: ColumnPath, fields: readonly Field[]): ColumnPath {
  const flat = findField(fields, pathName(key));
  if (flat) return [flat];
  let members = fields;
  return key.map(({ name }) => {
    const field = findField(members, name);
    if (!field) throw new LakegateError("SCHEMA_MISMATCH", `the rows lack the key column ${pathName(key)}`);
    members = field.type.kind === "struct" ? field.type.fields : [];
    return field;
  });
}

export function keysOf(columns: readonly ColumnPath[], source: readonly Field[]): Key[] {
  if (columns.length === 0) throw new LakegateError("BAD_REQUEST", "there must be at least one key column");
  assertWithin(columns.length, LIMITS.keyColumns, "key columns");
  return columns.map((key) => ({ column: key, value: sourceValue(keyInRows(key, source), leafOf(key)) }));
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
): Promise<Read[]> {
  if (readSet ? readSet.wholeTable : removesRows) return [WHOLE_TABLE];
  const { predicates = [], keySets = [] } = readSet ?? {};
  assertWithin(predicates.length + keySets.length, LIMITS.reads, "predicates and key sets");
  const { fields, location } = base.layout;
  assertWithin(
    sumBy(predicates, ({ length }) => length),
    LIMITS.readCharacters,
    "characters in the predicates",
  );
  let terms = 0;
  const reads = predicates.map((text) => {
    const predicate = parsePredicate(text, { target: fields });
    terms += termsOf(predicate);
    assertWithin(terms, LIMITS.readTerms, "or more terms in the predicates");
    return predicateRead(text, predicate);
  });
  for (const keySet of keySets) {
    const columns = keySet.columns.map((name) => parseColumnPath(name, fields));
    const rows = await describeRows(job, rawRows(location, keySet.rows), keyFields(columns));
    assertWithin(rows.rowCount, LIMITS.keySetRows, "rows in a key set");
    reads.push(await keysRead(job, columns, rows, true));
  }
  return reads;
}

export interface Upload {
  readonly raw: RawRows;
  /** The SHA-256 of the bytes, in hexadecimal. */
  readonly hash: string;
}
