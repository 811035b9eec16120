import { LakegateError } from "../errors.ts";
import { decode, encode, type Tree, type Variant } from "./encoding.ts";
import {
  payloadStart,
  readPrimitive,
  TYPE_ID,
  typeIdOf,
  withLeastScale,
  writeDecimal,
  writePrimitive,
  writeString,
  writeWhole,
} from "./primitives.ts";

/**
 * When exact numbers are the same. By their `form`, 1, 1.0 and 1.00 are three values. By their `amount` they are one,
 * as they are to a writer that shreds: it gives all the numbers of a column one scale.
 */
export type Numbers = "form" | "amount";

/** No metadata starts with it. */
const UNREADABLE = Buffer.from([0]);

/** Bytes that two variants share exactly when they are the same value, however each is encoded. */
export function identityOf(variant: Variant, numbers: Numbers): Buffer {
  try {
    const { metadata, value } = encode(normal(decode(variant), numbers));
    return Buffer.concat([metadata, value]);
  } catch (error) {
    if (!(error instanceof LakegateError)) throw error;
    // One that cannot be read still equals its copies, so that its row can be deleted.
    const { metadata, value } = variant;
    return Buffer.concat([UNREADABLE, writeWhole(BigInt(metadata.length)), metadata, value]);
  }
}

function normal(tree: Tree, numbers: Numbers): Tree {
  if (Array.isArray(tree)) return tree.map((element) => normal(element, numbers));
  if (!(tree instanceof Map)) return normalPrimitive(tree, numbers);
  for (const [key, member] of tree) tree.set(key, normal(member, numbers));
  return tree;
}

function normalPrimitive(leaf: Buffer, numbers: Numbers): Buffer {
  const id = typeIdOf(leaf);
  if (id === TYPE_ID.string) return payloadStart(leaf) === 1 ? leaf : writeString(leaf.subarray(5));
  if (id < TYPE_ID.byte || (id > TYPE_ID.decimal16 && id !== TYPE_ID.float)) return leaf;
  const { value, type } = readPrimitive(leaf);
  if (typeof value !== "bigint") return Number.isNaN(value) ? writePrimitive(Number.NaN, type) : leaf;
  if (numbers === "amount")
    return writeDecimal(...withLeastScale(value, type.kind === "decimal" ? type.scale : 0));
  return type.kind === "decimal" ? writeDecimal(value, type.scale) : writeWhole(value);
}
