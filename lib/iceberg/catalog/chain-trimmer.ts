import { type Environment, sleep } from "../../environment.ts";
import { joinLocation } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import { PREVIOUS_VERSIONS, previousVersionsKept } from "../metadata/properties.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { mayTrimMetadata } from "../retention/policy.ts";
import { chainName, fileNumber, listChain, METADATA_FOLDER } from "./metadata-files.ts";

/** A file is trimmed only after it has been known for this long. */
export const TRIM_DELAY_MS = 1000;

/** Deletes the metadata files that have left the metadata log, strictly oldest first. */
export class ChainTrimmer {
  readonly #storage: Storage;
  readonly #environment: Environment;
  readonly #root: string;
  readonly #first: number;
  #mark: { number: number; atMs: number } | undefined;
  /** The lowest number that may still have a file. The folder is listed only to learn it. */
  #oldest: number | undefined;

  /** Files below the number `first` were there before the table was taken over, and stay. */
  constructor(storage: Storage, environment: Environment, root: string, first: number) {
    this.#storage = storage;
    this.#environment = environment;
    this.#root = root;
    this.#first = first;
  }

  /** `number` is that of the file that holds `metadata`. */
  async trim(number: number, { properties }: TableMetadata): Promise<void> {
    if (!mayTrimMetadata(properties)) return;
    const mark = this.#mark;
    const nowMs = this.#environment.now();
    if (mark && nowMs - mark.atMs < TRIM_DELAY_MS) return;
    this.#mark = { number, atMs: nowMs };
    const last = Math.min(mark?.number ?? 0, number - previousVersionsKept(properties) - 1);
    if (last < 1) return;
    this.#oldest ??= Math.max(
      this.#first,
      fileNumber((await listChain(this.#storage, this.#root))[0]?.name ?? `v${number}.`),
    );
    for (; this.#oldest <= last; this.#oldest++) await this.#remove(this.#oldest);
  }

  /** Deletes those that were replaced before `beforeMs`, but for the last of them, or as many as the table states. */
  async trimReplaced(number: number, { properties }: TableMetadata, beforeMs: number): Promise<void> {
    if (!mayTrimMetadata(properties)) return;
    const listed = await listChain(this.#storage, this.#root);
    const chain = listed.filter(({ name }) => fileNumber(name) >= this.#first);
    const kept = PREVIOUS_VERSIONS in properties ? previousVersionsKept(properties) : 1;
    const firstKept = chain.findIndex(
      ({ name }, index) =>
        number - fileNumber(name) <= kept || (chain[index + 1]?.modifiedMs ?? Infinity) >= beforeMs,
    );
    const due = chain.slice(0, Math.max(0, firstKept)).map(({ name }) => fileNumber(name));
    if (due.length === 0) return;
    await sleep(this.#environment, TRIM_DELAY_MS);
    for (const each of due) await this.#remove(each);
  }

  async #remove(number: number): Promise<void> {
    const names = [chainName(number, false), chainName(number, true)];
    await Promise.all(
      names.map((name) => this.#storage.delete(joinLocation(this.#root, METADATA_FOLDER, name))),
    );
  }
}
