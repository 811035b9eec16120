import { LakegateError } from "../errors.ts";
import type { Field, Identity } from "./schema.ts";
import { isLong } from "./value.ts";

export type IdentityField = Field & { readonly identity: Identity };

/** The last value that each identity column has given out, by its physical name. */
export type IdentityMarks = ReadonlyMap<string, bigint>;

export function identityFields(fields: readonly Field[]): IdentityField[] {
  return fields.filter((field): field is IdentityField => field.identity !== undefined);
}

/** The mark once `count` more values are given out. Throws if they do not fit a `bigint`. */
export function markAfter(field: IdentityField, mark: bigint | undefined, count: number): bigint {
  const [start, step] = [BigInt(field.identity.start), BigInt(field.identity.step)];
  const last = (mark === undefined ? undefined : lastValueThrough(field, mark)) ?? start - step;
  const next = last + BigInt(count) * step;
  if (isLong(next)) return next;
  const detail = `the identity column ${field.name} has run out of values: ${count} more would not fit a bigint`;
  throw new LakegateError("CONSTRAINT_VIOLATED", detail);
}

/** The last of the column's own values that does not pass `value`. Undefined if that lies before its start. */
export function lastValueThrough({ identity }: IdentityField, value: bigint): bigint | undefined {
  const [start, step] = [BigInt(identity.start), BigInt(identity.step)];
  return (value - start) * step < 0n ? undefined : value - ((value - start) % step);
}

/** Whether `value` comes after `other` in the column's direction. Every value comes after none. */
export function isBeyond({ identity }: IdentityField, value: bigint, other: bigint | undefined): boolean {
  return other === undefined || (value - other) * BigInt(identity.step) > 0n;
}
