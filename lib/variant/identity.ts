import { LakegateError } from "../errors.ts";
import { type AddPrimitive, Builder } from "./builder.ts";
import type { Variant } from "./encoding.ts";
import {
  payloadStart,
  readPrimitive,
  TYPE_ID,
  typeIdOf,
  withLeastScale,
  writeDecimal,
  writePrimitive,
  writeWhole,
} from "./primitives.ts";
import { Reader } from "./reader.ts";

/**
 * When exact numbers are the same. By their `form`, 1, 1.0 and 1.00 are three values. By their `amount` they are one,
 * as they are to a writer that shreds: it gives all the numbers of a column one scale.
 */
export type Numbers = "form" | "amount";

/** Nine digits. */
const MAX_SMALL_DECIMAL = 999_999_999;
const ADD_NORMAL = { form: addingNormal("form"), amount: addingNormal("amount") };
/** No metadata starts with it. */
const UNREADABLE = Buffer.from([0]);

/** Bytes that two variants share exactly when they are the same value, however each is encoded. */
export function identityOf(
  variant: Variant,
  numbers: Numbers,
  builder = new Builder(),
  read = Reader.of,
): Buffer {
  try {
    const { metadata, value } = builder.build(() => builder.copy(read(variant), 0, ADD_NORMAL[numbers]));
    return Buffer.concat([metadata, value]);
  } catch (error) {
    if (!(error instanceof LakegateError)) throw error;
    // One that cannot be read still equals its copies, so that its row can be deleted.
    const { metadata, value } = variant;
    return Buffer.concat([UNREADABLE, writeWhole(BigInt(metadata.length)), metadata, value]);
  }
}

function addingNormal(numbers: Numbers): AddPrimitive {
  return (builder, bytes, from, to) => {
    const header = bytes[from] as number;
    const id = typeIdOf(header);
    const small =
      id >= TYPE_ID.byte && id <= TYPE_ID.int ? bytes.readIntLE(from + 1, to - from - 1) : undefined;
    if (id === TYPE_ID.string) builder.string(bytes, from + payloadStart(header), to);
    else if (id < TYPE_ID.byte || (id > TYPE_ID.decimal16 && id !== TYPE_ID.float))
      builder.primitive(bytes, from, to);
    else if (small === undefined || Math.abs(small) > MAX_SMALL_DECIMAL)
      builder.primitive(normalNumber(bytes.subarray(from, to), numbers));
    else if (numbers === "form") builder.smallWhole(small);
    else builder.smallDecimal(small, 0);
  };
}

function normalNumber(leaf: Buffer, numbers: Numbers): Buffer {
  const { value, type } = readPrimitive(leaf);
  if (typeof value !== "bigint") return Number.isNaN(value) ? writePrimitive(Number.NaN, type) : leaf;
  if (numbers === "amount")
    return writeDecimal(...withLeastScale(value, type.kind === "decimal" ? type.scale : 0));
  return type.kind === "decimal" ? writeDecimal(value, type.scale) : writeWhole(value);
}
