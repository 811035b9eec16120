import { LakegateError } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import type { ObjectInfo, Storage } from "../../storage/storage.ts";
import type { TableAddress } from "../../table/format.ts";
import { decodeMetadata } from "../metadata/codec.ts";

export const METADATA_FOLDER = "metadata";
export const VERSION_HINT = "version-hint.text";

const METADATA_FILE = /\.metadata\.json(\.gz)?$/;
const CHAIN_FILE = /^v(\d{1,15})(\.gz\.metadata\.json|\.metadata\.json(\.gz)?)$/;

/** The chain is the files `v1`, `v2`, ... whose names make the conditional write a commit. */
export function chainName(number: number, isGzipped: boolean): string {
  return `v${number}${isGzipped ? ".gz" : ""}.metadata.json`;
}

function chainNumber(name: string): number | undefined {
  const digits = CHAIN_FILE.exec(name)?.[1];
  return digits === undefined ? undefined : Number(digits);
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

export async function listMetadataFiles(storage: Storage, root: string): Promise<string[]> {
  const objects = await storage.list(joinLocation(root, METADATA_FOLDER));
  return objects.map((object) => object.name).filter((name) => METADATA_FILE.test(name));
}

/** A file of another naming that the chain continues from. The chain's next number is `number + 1`. */
export interface Origin {
  readonly name: string;
  readonly number: number;
}

export function originOf({ options }: TableAddress): Origin | undefined {
  const name = options?.metadataFile;
  return name === undefined
    ? undefined
    : { name, number: Number(options?.metadataNumber ?? fileNumber(name)) };
}

/** The table that a root or a metadata file names. */
export async function discoverTable(storage: Storage, location: string): Promise<TableAddress | undefined> {
  const isFile = METADATA_FILE.test(location) && (await storage.stat(location)) !== undefined;
  const [, root, named] = (isFile ? /^(.*)\/metadata\/([^/]+)$/s.exec(location) : [location, location]) ?? [];
  if (root === undefined) {
    throw new LakegateError("BAD_REQUEST", `${location} is not in the metadata folder of a table`);
  }
  const names = await listMetadataFiles(storage, root);
  if (names.length === 0) return undefined;
  const others = names.filter((name) => !CHAIN_FILE.test(name));
  const number = others.reduce((highest, name) => Math.max(highest, fileNumber(name)), 0);
  const chainEnd = names.reduce((highest, name) => Math.max(highest, chainNumber(name) ?? -1), -1);
  const isOfChain = named === undefined || CHAIN_FILE.test(named);
  if (chainEnd >= number && isOfChain) return { location: root };
  if (chainEnd > number) {
    throw new LakegateError("BAD_REQUEST", `${named} was followed by v${chainEnd}; register ${root} instead`);
  }
  const name = named ?? (await chooseNewest(storage, root, others, number));
  return { location: root, options: { metadataFile: name, metadataNumber: String(number) } };
}

async function chooseNewest(
  storage: Storage,
  root: string,
  names: string[],
  number: number,
): Promise<string> {
  const read = (name: string) => storage.read(joinLocation(root, METADATA_FOLDER, name));
  const numbered = names.filter((name) => /^v?\d/.test(name));
  let highest = numbered.filter((name) => fileNumber(name) === number);
  if (highest.length > 1) {
    const hint = new TextDecoder().decode(await read(VERSION_HINT)).trim();
    const hinted = highest.filter((name) => name === hint || name.startsWith(`${hint}.`));
    // All but one of them lost their race, and only their catalog knows which.
    if (hinted.length !== 1) {
      const detail = `${highest.join(" and ")} have the same number; register the current one by its path`;
      throw new LakegateError("BAD_REQUEST", detail);
    }
    highest = hinted;
  }
  let newest = { name: "", updatedMs: -Infinity };
  for (const name of [...highest, ...names.filter((each) => !/^v?\d/.test(each))]) {
    const bytes = await read(name);
    const updatedMs = bytes ? decodeMetadata(bytes, name)["last-updated-ms"] : -Infinity;
    if (updatedMs >= newest.updatedMs) newest = { name, updatedMs };
  }
  return newest.name;
}
