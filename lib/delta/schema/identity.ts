import { LosslessNumber } from "lossless-json";
import { LakegateError } from "../../errors.ts";
import type { Field, Identity } from "../../table/schema.ts";
import { quoteNumbers } from "../log/exact-json.ts";
import type { ColumnMetadata, FieldJson } from "./json.ts";

export const IDENTITY_START_KEY = "delta.identity.start";
export const IDENTITY_MARK_KEY = "delta.identity.highWaterMark";
const STEP_KEY = "delta.identity.step";
const EXPLICIT_KEY = "delta.identity.allowExplicitInsert";

export interface StoredIdentity {
  readonly identity: Identity;
  readonly mark: bigint | undefined;
}

/** For each top-level column of a schema, its identity with every digit. None for one that cannot be understood. */
export function parseIdentities(schemaString: string): (StoredIdentity | undefined)[] {
  if (!schemaString.includes(IDENTITY_START_KEY)) return [];
  const columns: FieldJson[] = JSON.parse(quoteNumbers(schemaString)).fields;
  return columns.map(({ type, metadata }) => {
    const [start, step, mark] = [IDENTITY_START_KEY, STEP_KEY, IDENTITY_MARK_KEY].map(
      (key) => metadata?.[key],
    );
    if (type !== "long" || !isInteger(start) || !isInteger(step) || BigInt(step) === 0n) return undefined;
    if (mark !== undefined && !isInteger(mark)) return undefined;
    const identity = { start, step, isAlways: metadata?.[EXPLICIT_KEY] !== true };
    return { identity, mark: mark === undefined ? undefined : BigInt(mark) };
  });
}

function isInteger(note: unknown): note is string {
  return typeof note === "string" && /^-?\d{1,19}$/.test(note);
}

/** What a new column's metadata says of its identity. */
export function identityNotes({ name, type, identity }: Field): ColumnMetadata {
  if (!identity) return {};
  if (type.kind !== "long")
    throw new LakegateError("BAD_REQUEST", `the identity column ${name} must be a bigint`);
  return {
    [IDENTITY_START_KEY]: new LosslessNumber(identity.start),
    [STEP_KEY]: new LosslessNumber(identity.step),
    [EXPLICIT_KEY]: !identity.isAlways,
  };
}
