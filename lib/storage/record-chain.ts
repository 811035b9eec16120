import type { ZodType } from "zod";
import { hasReason, LakegateError, messageOf, unsupported } from "../errors.ts";
import { joinLocation } from "./location.ts";
import { putIfAbsent } from "./put-if-absent.ts";
import type { Storage } from "./storage.ts";

export interface Link<Content> {
  /** From 1. */
  readonly sequence: number;
  readonly content: Content;
}

/** A record that is there and cannot be understood. It keeps its place, and the next may follow it. */
export interface DamagedLink {
  readonly sequence: number;
  readonly content: undefined;
  readonly damage: LakegateError;
}

const RECORD_NAME = /^\d{20}\.json$/;
const WRITE_TRIES = 3;

export function encodeRecord(content: { readonly formatVersion: number }): Uint8Array {
  return Buffer.from(`${JSON.stringify(content)}\n`);
}

/** Reads one of Lakegate's own JSON records. One that a later release wrote is refused by name. */
export function decodeRecord<Content>(
  bytes: Uint8Array,
  schema: ZodType<Content>,
  location: string,
): Content {
  let json: unknown;
  try {
    json = JSON.parse(Buffer.from(bytes).toString());
  } catch (error) {
    throw new LakegateError("TABLE_CORRUPT", `${location} is not JSON: ${messageOf(error)}`);
  }
  const { data, error } = schema.safeParse(json);
  if (!error) return data;
  const hasVersion = typeof (json as { formatVersion?: unknown } | null)?.formatVersion === "number";
  if (hasVersion && error.issues.some(({ path }) => path[0] === "formatVersion")) {
    throw unsupported("the format version", `of ${location} is not one that this release reads`);
  }
  throw new LakegateError("TABLE_CORRUPT", `${location} is not a valid record: ${error.issues[0]?.message}`);
}

/** Like `decodeRecord`, but gives the error for a record that is cut short or garbled. */
export function decodeOrDamage<Content>(
  bytes: Uint8Array,
  schema: ZodType<Content>,
  location: string,
): Content | LakegateError {
  try {
    return decodeRecord(bytes, schema, location);
  } catch (error) {
    if (hasReason(error, "TABLE_CORRUPT")) return error;
    throw error;
  }
}

/** Undefined if there is no such record, or it is damaged. `onDamage` hears of the latter. */
export async function readRecord<Content>(
  storage: Storage,
  location: string,
  schema: ZodType<Content>,
  onDamage?: (damage: LakegateError) => unknown,
): Promise<Content | undefined> {
  const bytes = await storage.read(location);
  const content = bytes && decodeOrDamage(bytes, schema, location);
  if (!(content instanceof LakegateError)) return content;
  await onDamage?.(content);
  return undefined;
}

/** The sequence number in a record's file name, if it is one. */
export function sequenceOf(fileName: string): number | undefined {
  return RECORD_NAME.test(fileName) ? Number.parseInt(fileName, 10) : undefined;
}

/** A value that changes only by compare-and-set: numbered records in a folder, each written if absent. */
export class RecordChain<Content extends { readonly formatVersion: number }> {
  readonly #storage: Storage;
  readonly #folder: string;
  readonly #schema: ZodType<Content>;

  constructor(storage: Storage, folder: string, schema: ZodType<Content>) {
    this.#storage = storage;
    this.#folder = folder;
    this.#schema = schema;
  }

  /** The sequence numbers in storage, ascending. */
  async sequences(after = 0): Promise<number[]> {
    return [...(await this.stamps(after)).keys()];
  }

  /** The same, each with what tells its record from another that had the number. */
  async stamps(after = 0): Promise<Map<number, string>> {
    const objects = await this.#storage.list(this.#folder, { after: fileName(after) });
    return new Map(
      objects.flatMap(({ name, sizeBytes, modifiedMs }) => {
        const sequence = sequenceOf(name);
        return sequence === undefined ? [] : [[sequence, `${sizeBytes}@${modifiedMs}`]];
      }),
    );
  }

  /** `known` is a link that was read before, which saves reading it again. */
  async latest(known?: Link<Content>): Promise<Link<Content> | DamagedLink | undefined> {
    for (;;) {
      const sequence = (await this.sequences(known?.sequence)).at(-1);
      if (sequence === undefined) return known;
      // It is missing only if it was pruned meanwhile, and then there is a newer one.
      const link = await this.read(sequence);
      if (link) return link;
    }
  }

  async read(sequence: number): Promise<Link<Content> | DamagedLink | undefined> {
    const location = this.#locate(sequence);
    const bytes = await this.#storage.read(location);
    const content = bytes && decodeOrDamage(bytes, this.#schema, location);
    if (content instanceof LakegateError) return { sequence, content: undefined, damage: content };
    return content && { sequence, content };
  }

  /**
   * Writes the record after `previous`. Undefined if another has that place. `content` must hold something
   * unique, by which a write whose reply was lost is recognized.
   */
  async append(
    previous: { readonly sequence: number } | undefined,
    content: Content,
  ): Promise<Link<Content> | undefined> {
    const link = { sequence: (previous?.sequence ?? 0) + 1, content };
    const location = this.#locate(link.sequence);
    const bytes = encodeRecord(content);
    for (let tries = 1; ; tries++) {
      try {
        const holder = await putIfAbsent(this.#storage, location, bytes);
        if (holder !== "gone") return holder === "ours" ? link : undefined;
        throw new Error("it was written and removed again");
      } catch (cause) {
        if (tries < WRITE_TRIES) continue;
        throw new LakegateError(
          "OUTCOME_UNKNOWN",
          `${location} may or may not be written: ${messageOf(cause)}`,
          { cause },
        );
      }
    }
  }

  delete(sequence: number): Promise<void> {
    return this.#storage.delete(this.#locate(sequence));
  }

  #locate(sequence: number): string {
    return joinLocation(this.#folder, fileName(sequence));
  }
}

function fileName(sequence: number): string {
  return `${String(sequence).padStart(20, "0")}.json`;
}
