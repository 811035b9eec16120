import { invariant, unsupported } from "../../errors.ts";
import { tablePath } from "../../storage/location.ts";
import type { Deletes, NewDeletes } from "../../table/file.ts";
import { corrupt, type VectorDescriptor } from "../log/actions.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import { vectorFileName } from "./vector-file.ts";
import { decodeZ85, encodeZ85 } from "./z85.ts";

const ENCODED_UUID_LENGTH = 20;
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/;

/** With the path, this identifies a file in the log. Empty for no vector. */
export function vectorId(vector: VectorDescriptor | undefined): string {
  if (!vector) return "";
  return `${vector.storageType}${vector.pathOrInlineDv}${vector.offset === undefined ? "" : `@${vector.offset}`}`;
}

export function deletesOf(table: string, vector: VectorDescriptor): Deletes {
  const { storageType, pathOrInlineDv, offset = 0, sizeInBytes: sizeBytes, cardinality: rowCount } = vector;
  const id = vectorId(vector);
  if (storageType === "i") {
    const padded = decodeZ85(pathOrInlineDv);
    if (!padded || padded.length < sizeBytes) throw corrupt("an inline deletion vector cannot be decoded");
    return { kind: "inline", id, data: new Uint8Array(padded.subarray(0, sizeBytes)), rowCount };
  }
  if (storageType !== "u" && storageType !== "p") {
    throw unsupported(`deletion vector storage type '${storageType}'`);
  }
  const path = storageType === "u" ? derivedPath(table, pathOrInlineDv) : pathFromUri(table, pathOrInlineDv);
  return { kind: "vector", id, path, offset, sizeBytes, rowCount };
}

export function describeVector({ path, vector, rowCount }: NewDeletes): VectorDescriptor {
  const uuid = UUID.exec(path)?.[0];
  invariant(vector && uuid && path === vectorFileName(uuid), `${path} is a vector file in the table's root`);
  return {
    storageType: "u",
    pathOrInlineDv: encodeZ85(Buffer.from(uuid.replaceAll("-", ""), "hex")),
    offset: vector.offset,
    sizeInBytes: vector.sizeBytes,
    cardinality: rowCount,
  };
}

/** The text is an optional folder, then the UUID. */
function derivedPath(table: string, text: string): string {
  const hex = decodeZ85(text.slice(-ENCODED_UUID_LENGTH))?.toString("hex");
  if (hex?.length !== 32) throw corrupt(`the deletion vector ${text} does not end in a UUID`);
  const name = vectorFileName(hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
  const folder = text.slice(0, -ENCODED_UUID_LENGTH);
  return folder === "" ? name : tablePath(table, `${folder}/${name}`);
}
