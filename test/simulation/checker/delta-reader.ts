import type { LiveFile, Version } from "./history.ts";
import { type Folder, type LogReader, namesIn, physicalRows } from "./log-reader.ts";
import { vectorAt, vectorFileOf } from "./vectors.ts";

export interface Add {
  path: string;
  partitionValues: { p?: string };
  deletionVector?: { pathOrInlineDv: string; offset: number };
}

export class DeltaReader implements LogReader {
  /** By path. */
  readonly live = new Map<string, { add: Add; file: LiveFile; needs: string[] }>();
  readonly #folder: Folder;
  #next = 0;

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  get nextLocation(): string {
    return `${this.#folder.location}/_delta_log/${String(this.#next).padStart(20, "0")}.json`;
  }

  landed(location: string): Version | undefined {
    if (location !== this.nextLocation) return undefined;
    const lines = this.#folder.read(location).toString().trim().split("\n");
    const actions = lines.map((line) => JSON.parse(line));
    for (const { remove } of actions) if (remove) this.#remove(remove);
    for (const { add } of actions) if (add) this.#add(add);
    const { commitInfo } = actions.find((action) => action.commitInfo);
    const files = [...this.live.values()].map(({ file }) => file);
    return {
      number: this.#next++,
      timestampMs: commitInfo.timestamp,
      names: namesIn(commitInfo.lakegate, commitInfo.userMetadata),
      files,
      rows: files.flatMap(({ rows }) => rows),
      needs: new Set([...this.live.values()].flatMap(({ needs }) => needs)),
    };
  }

  /** A file is known by its path and its vector together, so a remove with another vector would leave it live. */
  #remove(remove: Add): void {
    const path = decodeURIComponent(remove.path);
    const idOf = ({ deletionVector }: Add) => `${deletionVector?.pathOrInlineDv}@${deletionVector?.offset}`;
    const live = this.live.get(path);
    if (!live || idOf(live.add) !== idOf(remove))
      throw new Error(`it removes ${path}, which is not live like that`);
    this.live.delete(path);
  }

  #add(add: Add): void {
    const path = decodeURIComponent(add.path);
    if (this.live.has(path)) throw new Error(`it adds ${path}, which is live`);
    const { location, read } = this.#folder;
    const { deletionVector: vector, partitionValues } = add;
    const needs = [path, ...(vector ? [vectorFileOf(vector.pathOrInlineDv)] : [])].map(
      (each) => `${location}/${each}`,
    );
    const hidden = vector ? vectorAt(read(needs[1]), vector.offset) : [];
    const partition = partitionValues.p === undefined ? {} : { p: Number(partitionValues.p) };
    const rows = physicalRows(this.#folder, needs[0], partition).filter(
      ({ position }) => !hidden.includes(position),
    );
    this.live.set(path, { add, file: { path, rows }, needs });
  }
}
