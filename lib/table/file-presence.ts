import { allFinished, runsOf } from "../collections.ts";
import { LakegateError } from "../errors.ts";
import { isAbsolute, joinLocation, relativeTo } from "../storage/location.ts";
import type { Storage } from "../storage/storage.ts";
import type { Amendment, FileEdits } from "./change.ts";
import type { DataFile } from "./file.ts";

const CALLS_IN_FLIGHT = 256;
/** A vector's length comes before it, and its checksum after. */
const VECTOR_FRAME_BYTES = 8;

export interface SizedFile {
  readonly path: string;
  readonly sizeBytes: number;
}

/** The files that a version would name for the first time. */
export function newFilesOf(edits: FileEdits & Amendment): SizedFile[] {
  const { added, masked, changeFiles = [], equalityDeletes = [] } = edits;
  const deletes = masked.map(({ deletes: { path, fileSizeBytes } }) => ({ path, sizeBytes: fileSizeBytes }));
  return [...added, ...deletes, ...changeFiles, ...equalityDeletes];
}

/** By path, a refusal for each file that storage does not hold at its size right now. */
export async function faultsOf(
  storage: Storage,
  table: string,
  files: readonly SizedFile[],
): Promise<Map<string, LakegateError>> {
  const faults = new Map<string, LakegateError>();
  const check = async ({ path, sizeBytes }: SizedFile): Promise<void> => {
    const found = await storage.stat(isAbsolute(path) ? path : joinLocation(table, path));
    if (found?.sizeBytes === sizeBytes) return;
    const problem = found ? `has ${found.sizeBytes} bytes, not ${sizeBytes}` : "does not exist";
    faults.set(path, new LakegateError("BAD_FILE", `${path} ${problem}`, { metadata: { file: path } }));
  };
  // Deletion vectors share files.
  const distinct = new Map(files.map((file) => [file.path, file]));
  for (const run of runsOf(distinct.values(), CALLS_IN_FLIGHT)) await allFinished(run.map(check));
  return faults;
}

/** Files that lie outside the table are not looked for, since Lakegate never opens them. */
export async function assertPresent(
  storage: Storage,
  table: string,
  files: readonly SizedFile[],
): Promise<void> {
  const inside = files.filter(({ path }) => !isAbsolute(path) || relativeTo(table, path) !== undefined);
  const [fault] = (await faultsOf(storage, table, inside)).values();
  if (fault) throw fault;
}

/** How long each file must be. Delta states only where a vector lies in its file. */
export function expectedSizesOf(files: readonly DataFile[]): Map<string, { least: number; most: number }> {
  const sizes = new Map<string, { least: number; most: number }>();
  for (const { path, sizeBytes, deletes } of files) {
    sizes.set(path, { least: sizeBytes, most: sizeBytes });
    for (const each of deletes) {
      if (each.kind === "inline") continue;
      const end = each.kind === "vector" ? each.offset + each.sizeBytes + VECTOR_FRAME_BYTES : 0;
      const least = each.fileSizeBytes ?? Math.max(end, sizes.get(each.path)?.least ?? 0);
      sizes.set(each.path, { least, most: each.fileSizeBytes ?? Infinity });
    }
  }
  return sizes;
}
