import * as duckdb from "@duckdb/node-api";
import type { Queries } from "../queries.ts";

/** A call on a connection. The first one opens it. */
export interface Request {
  readonly id: number;
  readonly connection: number;
  readonly method: keyof Queries;
  readonly operands: readonly unknown[];
}

export type Reply = { readonly id: number } & ({ readonly result: unknown } | { readonly failure: string });

interface Packed {
  /** Undefined for an object without a prototype. */
  readonly className: string | undefined;
  readonly entries: [string, unknown][];
}

const CLASSES = duckdb as unknown as Record<string, { prototype: object } | undefined>;

/** A message loses the classes of its objects, so DuckDB's values and types travel with the names of theirs. */
export function pack(value: unknown): unknown {
  if (isWhole(value)) return value;
  if (Array.isArray(value)) return value.map(pack);
  return {
    className: Object.getPrototypeOf(value)?.constructor.name,
    entries: Object.entries(value as object).map(([name, each]) => [name, pack(each)]),
  } satisfies Packed;
}

export function unpack(value: unknown): unknown {
  if (value instanceof Uint8Array) return Buffer.from(value.buffer, value.byteOffset, value.length);
  if (isWhole(value)) return value;
  if (Array.isArray(value)) return value.map(unpack);
  const { className, entries } = value as Packed;
  const object = Object.fromEntries(entries.map(([name, each]) => [name, unpack(each)]));
  return Object.setPrototypeOf(
    object,
    className === undefined ? null : (CLASSES[className] ?? Object).prototype,
  );
}

function isWhole(value: unknown): boolean {
  return value === null || typeof value !== "object" || ArrayBuffer.isView(value);
}
