import type { Version } from "./history.ts";
import type { Folder, LogReader } from "./log-reader.ts";

/** Reads each version at the moment when it lands, and judges each deletion at the moment when it happens. */
export class Observer {
  readonly versions: Version[] = [];
  readonly violations: string[] = [];
  readonly #pins = new Map<string, { epoch: string; holds(): boolean }>();
  readonly #epochNames = new Map<string, string>();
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

  /** The file must exist, from now on and for as long as the pin `holds`. */
  pin(location: string, epoch: string, holds: () => boolean): void {
    this.#pins.set(location, { epoch, holds });
    try {
      this.#folder.read(location);
    } catch {
      this.deleted(location);
    }
  }

  written(location: string): void {
    if (location.includes("/_lakegate/writers/")) {
      const { prepared } = JSON.parse(this.#folder.read(location).toString());
      for (const { id, state } of prepared) this.#epochNames.set(id, state);
    }
    try {
      const version = this.#reader.landed(location);
      if (!version) return;
      for (const needed of version.needs) this.#folder.read(needed);
      this.versions.push({
        ...version,
        names: version.names.map((name) => this.#epochNames.get(name) ?? name),
      });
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
    const pin = this.#pins.get(location);
    if (pin?.holds())
      this.violations.push(`readable: ${location} was deleted, but the prepared ${pin.epoch} needs it`);
  }
}
