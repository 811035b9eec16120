import { LakegateError } from "../../../lib/errors.ts";
import { column } from "../../../lib/expression/build.ts";
import { castTo } from "../../../lib/expression/cast.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { Isolation as IsolationName, type Rows } from "../../../lib/gen/lakegate/v1/common_pb.ts";
import { type ColumnPath, type Field, findField, leafOf, pathName } from "../../../lib/table/schema.ts";
import type { Isolation } from "../../../lib/table/snapshot.ts";
import type { InputRows, Part, Read } from "../../../lib/tasks/rows.ts";
import type { Job } from "./transaction.ts";

// The parts of a request that commits and statements share, checked against a snapshot.

/** A caller's rows, not yet looked at. */
export interface RawRows {
  readonly part: Part;
  readonly encoding: "parquet" | "arrow";
}

const MAX_LABEL_CHARACTERS = 300;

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
  if (raw.encoding === "arrow") job.litter.addParts(rows.parts);
  return rows;
}

/** A source column as a value of a table column. */
export function sourceValue(source: Field, target: Field): Expression {
  try {
    return castTo(column([source], "source"), target.type);
  } catch (error) {
    if (!(error instanceof LakegateError)) throw error;
    throw new LakegateError("SCHEMA_MISMATCH", `the column ${target.name}: ${error.detail}`);
  }
}

export function predicateRead(text: string, cover: Expression): Read {
  const label = text.length > MAX_LABEL_CHARACTERS ? `${text.slice(0, MAX_LABEL_CHARACTERS)}...` : text;
  return { kind: "predicate", label, cover };
}

/** The key columns as the rows must name them. */
export function keyFields(columns: readonly ColumnPath[]): Field[] {
  return columns.map((path) => ({ ...leafOf(path), name: pathName(path) }));
}

export async function keysRead(
  job: Job,
  columns: readonly ColumnPath[],
  rows: InputRows,
  nullsMatch: boolean,
): Promise<Extract<Read, { kind: "keys" }>> {
  if (columns.length === 0) throw new LakegateError("BAD_REQUEST", "there must be at least one key column");
  const keys = keyFields(columns).map((target, index) => {
    const source = findField(rows.fields, target.name);
    if (!source) throw new LakegateError("SCHEMA_MISMATCH", `the rows lack the key column ${target.name}`);
    return { column: columns[index] as ColumnPath, value: sourceValue(source, target) };
  });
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
