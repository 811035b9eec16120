import { joinLocation } from "../../../lib/storage/location.ts";
import type { FileEdits } from "../../../lib/table/change.ts";
import type { Part } from "../../../lib/tasks/rows.ts";
import type { Context } from "../context.ts";

/** The files that Lakegate wrote for one piece of work. Those that no version may hold are deleted after it. */
export class Litter {
  readonly #context: Context;
  readonly #table: string;
  readonly #owners: readonly Litter[];
  readonly #locations = new Set<string>();

  /** `owners` belong to the requests that this work is done for. Their files may be kept through it. */
  constructor(context: Context, tableLocation: string, owners: readonly Litter[] = []) {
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
  keep({ added, masked, changeFiles = [] }: FileEdits): void {
    this.keepPaths(
      [...added, ...masked.map(({ deletes }) => deletes), ...changeFiles].map(({ path }) => path),
    );
  }

  keepPaths(paths: readonly string[]): void {
    for (const path of paths) this.#locations.delete(joinLocation(this.#table, path));
    for (const owner of this.#owners) owner.keepPaths(paths);
  }

  /** Runs `work`, and then deletes what was not kept. A file that cannot be deleted is left to vacuum. */
  async after<Result>(work: (litter: Litter) => Promise<Result>): Promise<Result> {
    try {
      return await work(this);
    } finally {
      await this.sweep();
    }
  }

  async sweep(): Promise<void> {
    const locations = [...this.#locations];
    this.#locations.clear();
    await Promise.allSettled(locations.map((location) => this.#context.storage.delete(location)));
  }
}
