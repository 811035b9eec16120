import { present } from "../../../../lib/errors.ts";
import { asDataFile, type DataFile, type NewFile, referenceTo } from "../../../../lib/table/file.ts";
import { countOf, NO_POSITIONS, union } from "../../../../lib/table/positions.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { encodeVectorData } from "../../../../lib/table/vector.ts";
import { materialize } from "../../engine/materialize.ts";
import type { Job } from "../../engine/table.ts";
import { type Fragments, NO_FRAGMENTS } from "../../rules/transaction.ts";

type Thinned = Fragments["thinned"][number];

/** Fragments that follow one another on a snapshot. None of the snapshot's own files is rewritten for it. */
export class Overlay {
  readonly base: Snapshot;
  readonly #job: Job;
  readonly #added = new Map<string, NewFile>();
  readonly #removed = new Map<string, DataFile>();
  readonly #thinned = new Map<string, Thinned>();
  /** Rows that are in no file yet, and what added files lose. */
  #unwritten = NO_FRAGMENTS;
  #view: Snapshot | undefined;

  constructor(job: Job, base: Snapshot) {
    this.#job = job;
    this.base = base;
    this.#view = base;
  }

  touches(path: string): boolean {
    return this.#added.has(path) || this.#removed.has(path) || this.#thinned.has(path);
  }

  /** Fragments that bring rows, or take any from an added file, must have been made on `view`. */
  apply({ added, removed, thinned, rows }: Fragments): void {
    const stored = (path: string): DataFile => present(this.base.files.get(path), "a live file");
    const thinnedNew = thinned.filter(({ file }) => this.#added.has(file.path));
    for (const {
      file: { path },
      positions,
    } of thinned) {
      if (this.#added.has(path)) continue;
      const earlier = this.#thinned.get(path)?.positions ?? NO_POSITIONS;
      this.#thinned.set(path, { file: stored(path), positions: union(earlier, positions) });
    }
    for (const { path } of removed) {
      this.#thinned.delete(path);
      if (!this.#added.delete(path)) this.#removed.set(path, stored(path));
    }
    for (const file of added) this.#added.set(file.path, file);
    if (rows.rowCount + thinnedNew.length > 0)
      this.#unwritten = { ...NO_FRAGMENTS, thinned: thinnedNew, rows };
    if (added.length + removed.length + thinned.length + rows.rowCount > 0) this.#view = undefined;
  }

  /** A snapshot to read from, with the fragments in it. It is `base` itself while there are none. */
  async view(): Promise<Snapshot> {
    if (this.#view) return this.#view;
    await this.#write();
    const masked = [...this.#thinned.values()].map((each) => this.#masked(each));
    const files = this.base.files.with(this.#removed.keys(), [
      ...masked,
      ...Array.from(this.#added.values(), asDataFile),
    ]);
    const view: Snapshot = Object.create(this.base, { files: { value: files } });
    this.#view = view;
    return view;
  }

  /** What they come to, on `base`. */
  async net(): Promise<Fragments> {
    if (this.#unwritten.thinned.length > 0) await this.#write();
    return {
      added: [...this.#added.values()],
      removed: [...this.#removed.values()],
      thinned: [...this.#thinned.values()],
      rows: this.#unwritten.rows,
    };
  }

  async #write(): Promise<void> {
    const unwritten = this.#unwritten;
    if (unwritten === NO_FRAGMENTS) return;
    // The change feed is of the net change alone.
    const layout = { ...this.base.layout, changeFolder: undefined };
    const sources = [...this.#thinned.values(), ...unwritten.thinned].map(({ file }) => file);
    const { edits } = await materialize(this.#job, layout, unwritten, "copy-on-write", undefined, sources);
    for (const { path } of edits.removed) this.#added.delete(path);
    for (const file of edits.added) this.#added.set(file.path, file);
    this.#unwritten = NO_FRAGMENTS;
  }

  #masked({ file, positions }: Thinned): DataFile {
    const id = this.#job.table.context.environment.uuid();
    const gone = {
      kind: "inline",
      id,
      data: encodeVectorData(positions),
      rowCount: countOf(positions),
    } as const;
    return {
      ...referenceTo(file),
      deletes: [...file.deletes, gone],
      statistics: (column) => file.statistics(column),
    };
  }
}
