import type { Version } from "./history.ts";
import type { Folder, LogReader } from "./log-reader.ts";

/** Reads each version at the moment when it lands, and judges each deletion at the moment when it happens. */
export class Observer {
  readonly versions: Version[] = [];
  readonly violations: string[] = [];
  /** The files of prepared epochs, each with the name of its epoch. */
  readonly pinned = new Map<string, string>();
  readonly #folder: Folder;
  readonly #reader: LogReader;
  readonly #retainedSinceMs: () => number;

  /** A version is retained if it was the newest at `retainedSinceMs`, or later. */
  constructor(folder: Folder, reader: LogReader, retainedSinceMs: () => number) {
    this.#folder = folder;
    this.#reader = reader;
    this.#retainedSinceMs = retainedSinceMs;
  }

  get newest(): Version {
    return this.versions[this.versions.length - 1];
  }

  written(location: string): void {
    try {
      const version = this.#reader.landed(location);
      if (!version) return;
      for (const needed of version.needs) this.#folder.read(needed);
      this.versions.push(version);
    } catch (error) {
      this.violations.push(`readable: ${location} cannot be read: ${(error as Error).message}`);
    }
  }

  deleted(location: string): void {
    const sinceMs = this.#retainedSinceMs();
    const holder = this.versions.findLast(
      ({ number, needs }) =>
        needs.has(location) && (this.versions[number + 1]?.timestampMs ?? Infinity) > sinceMs,
    );
    if (holder)
      this.violations.push(`readable: ${location} was deleted, but version ${holder.number} needs it`);
    const epoch = this.pinned.get(location);
    if (epoch)
      this.violations.push(`readable: ${location} was deleted, but the prepared epoch ${epoch} needs it`);
  }
}
