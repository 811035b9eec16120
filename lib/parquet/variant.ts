import { constants } from "node:fs";
import { appendFile, chmod, copyFile, stat, truncate, writeFile } from "node:fs/promises";
import { present } from "../errors.ts";
import { FILE, MAGIC, readLocalFooterBytes, trailed } from "./footer.ts";
import {
  ELEMENT,
  REPETITION,
  repetitionOf,
  type SchemaNode,
  type StoredColumn,
  schemaTree,
  storedTypeOf,
} from "./schema.ts";
import { Decoder, encodeStruct, I64, Struct } from "./thrift.ts";

// A variant in a file is a group of binaries. Most writers mark it with a logical type, and Spark 4.0 does not.

const LOGICAL_VARIANT = 16;
/** A struct whose field 1, a byte, says that the encoding has version 1. */
const VERSION_1 = Uint8Array.from([0x13, 1, 0]);
const EXACT_KINDS = ["byte", "short", "int", "long", "decimal"];

export function isMarkedVariant(element: Struct): boolean {
  return element.struct(ELEMENT.logicalType)?.fields.has(LOGICAL_VARIANT) ?? false;
}

export function markVariant(element: Struct): void {
  const logical = new Struct();
  logical.setStruct(LOGICAL_VARIANT, new Decoder(VERSION_1).struct());
  element.setStruct(ELEMENT.logicalType, logical);
}

/** Why not every reader of a table would take a writer's group for a variant, if so. */
export function whyNoVariant(
  { node, children }: StoredColumn,
  needsMark: boolean,
  mayBeShredded: boolean,
): string | undefined {
  if (needsMark && !isMarkedVariant(node.element)) return "without the logical type VARIANT";
  const isShredded = children.some(({ name }) => name === "typed_value");
  if (isShredded && !mayBeShredded) return "shredded, which needs delta.enableVariantShredding";
  const other = children.find(({ name }) => !["metadata", "value", "typed_value"].includes(name));
  if (other) return `with the member ${other.name}`;
  const lacking = (isShredded ? ["metadata"] : ["metadata", "value"]).find((wanted) => {
    const member = children.find(({ name }) => name === wanted)?.node;
    return (
      !member || repetitionOf(member) !== REPETITION.required || storedTypeOf(member).type?.kind !== "binary"
    );
  });
  return lacking && `without a required binary ${lacking}`;
}

/** Whether it has, at any depth, integers or decimals that were shredded out of a variant. */
export function holdsShreddedNumbers(
  { name, shape, node, children }: StoredColumn,
  isInVariant = false,
): boolean {
  if (shape === "primitive")
    return isInVariant && name === "typed_value" && EXACT_KINDS.includes(storedTypeOf(node).type?.kind ?? "");
  const isVariant = children.some(
    (child) => child.name === "metadata" && storedTypeOf(child.node).type?.kind === "binary",
  );
  return children.some((child) => holdsShreddedNumbers(child, isInVariant || isVariant));
}

/**
 * Whether DuckDB would spoil the group as the file declares it. It decodes a marked variant in its own way, and takes
 * a shredded object that has the key "" for one without any names.
 */
function isSpoiled({ element, children }: SchemaNode): boolean {
  return (
    isMarkedVariant(element) || (element.text(ELEMENT.name) === "typed_value" && children.some(isNameless))
  );
}

/** Whether DuckDB must read the node, or something below it, from a copy. */
export function needsUnmarking(node: SchemaNode): boolean {
  return isSpoiled(node) || node.children.some(needsUnmarking);
}

function isNameless({ element }: SchemaNode): boolean {
  return element.text(ELEMENT.name) === "";
}

/** Copies a local file, with a footer by which DuckDB reads each variant as a plain struct. */
export async function copyUnmarked(from: string, to: string): Promise<void> {
  const before = present(await readLocalFooterBytes(from), "a footer");
  await copyFile(from, to, constants.COPYFILE_FICLONE);
  await chmod(to, 0o600);
  await truncate(to, (await stat(to)).size - trailed(before).length);
  await appendFile(to, trailed(encodeStruct(unmarked(before))));
}

/** The same, with no rows. */
export async function copyUnmarkedSchema(from: string, to: string): Promise<void> {
  const footer = unmarked(present(await readLocalFooterBytes(from), "a footer"));
  footer.setStructs(FILE.rowGroups, []);
  footer.setNumber(FILE.rowCount, I64, 0);
  await writeFile(to, Buffer.concat([MAGIC, trailed(encodeStruct(footer))]));
}

function unmarked(bytes: Uint8Array): Struct {
  const footer = new Decoder(bytes).struct();
  const visit = (node: SchemaNode): void => {
    if (isSpoiled(node)) {
      node.element.fields.delete(ELEMENT.logicalType);
      // DuckDB itself tells it apart from a member that has this name.
      node.children.find(isNameless)?.element.setBytes(ELEMENT.name, Buffer.from("nameless"));
    }
    node.children.forEach(visit);
  };
  visit(schemaTree(footer.structs(FILE.schema)));
  return footer;
}
