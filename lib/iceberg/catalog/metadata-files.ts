import { gzipSync } from "node:zlib";
import { hasReason } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import { callForEach } from "../../storage/parallel.ts";
import type { ListOptions, ObjectInfo, Storage } from "../../storage/storage.ts";
import { decodeMetadata, encodeMetadata } from "../metadata/codec.ts";
import type { TableMetadata } from "../metadata/shapes.ts";

export const METADATA_FOLDER = "metadata";
export const VERSION_HINT = "version-hint.text";

const HEADER_BYTES = 2048;
const METADATA_FILE = /\.metadata\.json(\.gz)?$/;
const CHAIN_FILE = /^v(\d{1,15})(\.gz\.metadata\.json|\.metadata\.json(\.gz)?)$/;

/** The chain is the files `v1`, `v2`, ... whose names make the conditional write a commit. */
export function chainName(number: number, isGzipped: boolean): string {
  return `v${number}${isGzipped ? ".gz" : ""}.metadata.json`;
}

export function wantsGzip({ properties }: TableMetadata): boolean {
  return properties["write.metadata.compression-codec"]?.toLowerCase() === "gzip";
}

export function encodeMetadataFile(metadata: TableMetadata, isGzipped: boolean): Buffer {
  return isGzipped ? gzipSync(encodeMetadata(metadata), { level: 1 }) : encodeMetadata(metadata);
}

export function nameOf(location: string): string {
  return location.slice(location.lastIndexOf("/") + 1);
}

export function isMetadataFile(name: string): boolean {
  return METADATA_FILE.test(name);
}

export function isOfChain(name: string): boolean {
  return CHAIN_FILE.test(name);
}

/** The number in any writer's name for a metadata file; 0 if there is none. */
export function fileNumber(name: string): number {
  return Number(/^v?(\d{1,15})[.-]/.exec(name)?.[1] ?? 0);
}

/** The chain's files, oldest first. */
export async function listChain(storage: Storage, root: string): Promise<ObjectInfo[]> {
  const objects = await storage.list(joinLocation(root, METADATA_FOLDER), { after: "v" });
  return objects
    .filter(({ name }) => CHAIN_FILE.test(name))
    .sort((left, right) => fileNumber(left.name) - fileNumber(right.name));
}

export async function listMetadataFiles(
  storage: Storage,
  root: string,
  options?: ListOptions,
): Promise<string[]> {
  const objects = await storage.list(joinLocation(root, METADATA_FOLDER), options);
  return objects.map((object) => object.name).filter(isMetadataFile);
}

/** What a metadata file says of itself. */
export interface Header {
  readonly name: string;
  /** Format version 1 may have none. */
  readonly uuid: string | undefined;
  readonly updatedMs: number;
}

/** Undefined for a file that is gone, or is no table's metadata. */
export async function readMetadataFile(
  storage: Storage,
  root: string,
  name: string,
): Promise<TableMetadata | undefined> {
  const bytes = await storage.read(joinLocation(root, METADATA_FOLDER, name));
  try {
    return bytes && decodeMetadata(bytes, name);
  } catch (error) {
    if (hasReason(error, "TABLE_CORRUPT")) return undefined;
    throw error;
  }
}

/** The headers of those files that have one. Writers put both facts first, so a file is seldom read whole. */
export async function readHeaders(
  storage: Storage,
  root: string,
  names: readonly string[],
): Promise<Header[]> {
  const read = async (name: string): Promise<Header[]> => {
    const start = await storage.read(joinLocation(root, METADATA_FOLDER, name), {
      offset: 0,
      length: HEADER_BYTES,
    });
    const [, outermost = ""] = /^\s*\{([^{[]*)/.exec(new TextDecoder().decode(start)) ?? [];
    const [, uuid] = /"table-uuid"\s*:\s*"([^"]+)"/.exec(outermost) ?? [];
    const [, time] = /"last-updated-ms"\s*:\s*(\d+)\D/.exec(outermost) ?? [];
    if (uuid && time) return [{ name, uuid, updatedMs: Number(time) }];
    const metadata = await readMetadataFile(storage, root, name);
    return metadata ? [{ name, uuid: metadata["table-uuid"], updatedMs: metadata["last-updated-ms"] }] : [];
  };
  return (await callForEach(names, undefined, read)).flat();
}

/** A header without a UUID may be of any table. */
export function isOfOtherTable({ uuid }: Pick<Header, "uuid">, own: string | undefined): boolean {
  return uuid !== undefined && own !== undefined && uuid.toLowerCase() !== own.toLowerCase();
}

/**
 * A file of another table than `own` that may have files. PyIceberg leaves an empty table's first metadata behind
 * each time that it tries to create one which exists.
 */
export async function findOtherTable(
  storage: Storage,
  root: string,
  headers: readonly Header[],
  own: string | undefined,
): Promise<Header | undefined> {
  for (const header of headers.filter((each) => isOfOtherTable(each, own))) {
    const isFirst = header.name.startsWith("00000-");
    if (!isFirst || (await readMetadataFile(storage, root, header.name))?.snapshots.length) return header;
  }
  return undefined;
}

/** The earlier metadata files that this one names. */
export function loggedUris(metadata: TableMetadata): string[] {
  return metadata["metadata-log"].map((entry) => entry["metadata-file"]);
}
