import { hasReason } from "../../../lib/errors.ts";
import { joinLocation } from "../../../lib/storage/location.ts";
import type { FileEdits } from "../../../lib/table/change.ts";
import { newFilesOf } from "../../../lib/table/file-presence.ts";
import type { Part } from "../../../lib/tasks/rows.ts";
import type { Context } from "./context.ts";

/** The files that Lakegate wrote for one piece of work. Those that no version may hold are deleted after it. */
export class TemporaryFiles {
  readonly #context: Context;
  readonly #table: string;
  readonly #owners: readonly TemporaryFiles[];
  readonly #locations = new Set<string>();
  readonly #releases: (() => Promise<void>)[] = [];

  /** `owners` belong to the requests that this work is done for. Their files may be kept through it. */
  constructor(context: Context, tableLocation: string, owners: readonly TemporaryFiles[] = []) {
    this.#context = context;
    this.#table = tableLocation;
    this.#owners = owners;
  }

  addFiles(files: Iterable<{ readonly path: string }>): void {
    for (const { path } of files) this.#locations.add(joinLocation(this.#table, path));
  }

  addParts(parts: readonly Part[]): void {
    for (const part of parts) if (part.kind === "staged") this.#locations.add(part.location);
  }

  /** For edits that were committed, or may have been. */
  keep(edits: FileEdits): void {
    this.keepPaths(newFilesOf(edits).map(({ path }) => path));
  }

  keepPaths(paths: readonly string[]): void {
    for (const path of paths) this.#locations.delete(joinLocation(this.#table, path));
    for (const owner of this.#owners) owner.keepPaths(paths);
  }

  /** For whatever else the work holds in storage. */
  onSweep(release: () => Promise<void>): void {
    this.#releases.push(release);
  }

  get holdsMore(): boolean {
    return this.#releases.length > 0;
  }

  has({ path }: { readonly path: string }): boolean {
    return this.#locations.has(joinLocation(this.#table, path));
  }

  /** Whether these last as long as this work does. */
  hasParts(parts: readonly Part[]): boolean {
    return parts.every((part) => part.kind !== "staged" || this.#locations.has(part.location));
  }

  /** Leaves a file to the vacuum that, as `error` says, has claimed or taken it. False unless this work or an owner wrote it. */
  forgetLost(error: unknown): boolean {
    if (!hasReason(error, "FILE_VACUUMED", "SNAPSHOT_TOO_OLD")) return false;
    const path = error.reason === "FILE_VACUUMED" ? error.metadata.file : error.metadata.missing;
    return (
      this.#locations.delete(joinLocation(this.#table, path ?? "")) ||
      this.#owners.some((owner) => owner.forgetLost(error))
    );
  }

  /** A file that cannot be deleted is left to vacuum. */
  async sweep(): Promise<void> {
    const locations = [...this.#locations];
    this.#locations.clear();
    const deletions = locations.map((location) => this.#context.storage.delete(location));
    await Promise.allSettled([...deletions, ...this.#releases.splice(0).map((release) => release())]);
  }
}
