import { parse as parseLossless, stringify as stringifyLossless } from "lossless-json";
import { z } from "zod";
import { LakegateError, messageOf } from "../../errors.ts";

/** A 64-bit integer of the log: a number while that is exact. */
export type Long = number | bigint;
export type StringMap = Readonly<Record<string, string | null>>;

export interface VectorDescriptor {
  readonly storageType: string;
  readonly pathOrInlineDv: string;
  readonly offset?: number | undefined;
  readonly sizeInBytes: number;
  readonly cardinality: number;
}

interface FileAction {
  /** A URI, exactly as the log spells it. */
  readonly path: string;
  readonly dataChange: boolean;
  readonly deletionVector?: VectorDescriptor | undefined;
  readonly baseRowId?: Long | undefined;
  readonly defaultRowCommitVersion?: Long | undefined;
  readonly stats?: string | undefined;
  readonly tags?: StringMap | undefined;
}

export interface Add extends FileAction {
  readonly partitionValues: StringMap;
  readonly size: number;
  readonly modificationTime: Long;
  readonly clusteringProvider?: string | undefined;
}

export interface Remove extends FileAction {
  readonly deletionTimestamp?: Long | undefined;
  readonly extendedFileMetadata?: boolean | undefined;
  readonly partitionValues?: StringMap | undefined;
  readonly size?: number | undefined;
}

/** A file of the change data feed. */
export interface ChangeFile {
  readonly path: string;
  readonly partitionValues: StringMap;
  readonly size: number;
  readonly dataChange: false;
}

const long = z.union([z.number().int(), z.bigint()]);
const stringMap = z.record(z.string(), z.string().nullable());

/** The actions that are rare enough for a schema to check. */
const rareActions = z.object({
  protocol: z
    .object({
      minReaderVersion: z.number().int(),
      minWriterVersion: z.number().int(),
      readerFeatures: z.array(z.string()).nullish(),
      writerFeatures: z.array(z.string()).nullish(),
    })
    .nullish(),
  metaData: z
    .object({
      id: z.string(),
      name: z.string().nullish(),
      description: z.string().nullish(),
      format: z.object({ provider: z.string(), options: stringMap.nullish() }),
      schemaString: z.string().nullish(),
      partitionColumns: z.array(z.string()),
      createdTime: long.nullish(),
      configuration: stringMap.nullish(),
    })
    .nullish(),
  txn: z.object({ appId: z.string(), version: long, lastUpdated: long.nullish() }).nullish(),
  domainMetadata: z.object({ domain: z.string(), configuration: z.string(), removed: z.boolean() }).nullish(),
  sidecar: z.object({ path: z.string() }).nullish(),
  checkpointMetadata: z.object({ version: long }).nullish(),
});

type RareActions = z.infer<typeof rareActions>;
export type Protocol = NonNullable<RareActions["protocol"]>;
export type Metadata = NonNullable<RareActions["metaData"]>;
export type ApplicationTransaction = NonNullable<RareActions["txn"]>;
export type Domain = NonNullable<RareActions["domainMetadata"]>;
/** Free-form: any engine may put anything here. */
export type CommitInfo = Readonly<Record<string, unknown>>;

/** One line of a commit or one row of a checkpoint. It has no key at all if the action is unknown. */
export interface Action extends RareActions {
  readonly add?: Add;
  readonly remove?: Remove;
  readonly cdc?: ChangeFile;
  readonly commitInfo?: CommitInfo;
}

export function toLong(value: bigint): Long {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

export function corrupt(detail: string, cause?: unknown): LakegateError {
  return new LakegateError("TABLE_CORRUPT", detail, { cause });
}

/** `source` names the file in errors. */
export function parseActions(bytes: Uint8Array, source: string): Action[] {
  const lines = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString().split("\n");
  return lines.filter((line) => line.trim() !== "").map((line) => parseAction(line, source));
}

export function parseAction(line: string, source: string): Action {
  try {
    const json = parseExactly(line);
    if (json.add) return { add: toAdd(json.add) };
    if (json.remove) return { remove: toRemove(json.remove) };
    if (json.cdc) return { cdc: toChangeFile(json.cdc) };
    return json.commitInfo ? { commitInfo: json.commitInfo } : rareActions.parse(json);
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw corrupt(`${source} holds an action that cannot be read: ${problem}`, error);
  }
}

export function formatAction(action: Action): string {
  const widest = action.txn?.version ?? (action.add ?? action.remove)?.baseRowId;
  return typeof widest === "bigint" ? (stringifyLossless(action) as string) : JSON.stringify(action);
}

/** The exact parser is many times slower, so it runs only on a line that needs it. */
function parseExactly(line: string): Action {
  const json = JSON.parse(line) as Action;
  const widest = json.txn?.version ?? (json.add ?? json.remove)?.baseRowId ?? 0;
  if (Number.isSafeInteger(widest)) return json;
  return parseLossless(line, null, (text) =>
    Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text),
  ) as Action;
}

/** Gives every add one shape, without the nulls that some writers spell out. */
function toAdd(add: Add): Add {
  if (typeof add.path !== "string" || typeof add.size !== "number") {
    throw new Error("an add needs a path and a size");
  }
  return {
    path: add.path,
    partitionValues: add.partitionValues ?? {},
    size: add.size,
    modificationTime: add.modificationTime ?? 0,
    dataChange: add.dataChange !== false,
    stats: typeof add.stats === "string" ? add.stats : undefined,
    tags: add.tags ?? undefined,
    deletionVector: toDescriptor(add.deletionVector),
    baseRowId: add.baseRowId ?? undefined,
    defaultRowCommitVersion: add.defaultRowCommitVersion ?? undefined,
    clusteringProvider: add.clusteringProvider ?? undefined,
  };
}

function toRemove(remove: Remove): Remove {
  if (typeof remove.path !== "string") throw new Error("a remove needs a path");
  return {
    path: remove.path,
    deletionTimestamp: remove.deletionTimestamp ?? undefined,
    dataChange: remove.dataChange !== false,
    extendedFileMetadata: remove.extendedFileMetadata ?? undefined,
    partitionValues: remove.partitionValues ?? undefined,
    size: remove.size ?? undefined,
    deletionVector: toDescriptor(remove.deletionVector),
    baseRowId: remove.baseRowId ?? undefined,
    defaultRowCommitVersion: remove.defaultRowCommitVersion ?? undefined,
  };
}

function toChangeFile({ path, partitionValues, size }: ChangeFile): ChangeFile {
  if (typeof path !== "string" || typeof size !== "number") throw new Error("a cdc needs a path and a size");
  return { path, partitionValues: partitionValues ?? {}, size, dataChange: false };
}

function toDescriptor(vector: VectorDescriptor | null | undefined): VectorDescriptor | undefined {
  if (!vector) return undefined;
  const { storageType, pathOrInlineDv, offset, sizeInBytes, cardinality } = vector;
  const hasCounts = [offset ?? 0, sizeInBytes, cardinality].every((n) => Number.isSafeInteger(n) && n >= 0);
  if (typeof storageType !== "string" || typeof pathOrInlineDv !== "string" || !hasCounts) {
    throw new Error("a deletion vector's descriptor is incomplete");
  }
  return { storageType, pathOrInlineDv, offset: offset ?? undefined, sizeInBytes, cardinality };
}
