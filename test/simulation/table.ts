import { type Codec, contentOf } from "./checker/codecs.ts";
import type { Definition } from "./checker/definition.ts";
import { DeltaReader } from "./checker/delta-reader.ts";
import type { Version } from "./checker/history.ts";
import { IcebergReader } from "./checker/iceberg-reader.ts";
import { Observer } from "./checker/observer.ts";
import type { Row } from "./checker/rows.ts";
import type { Scenario } from "./scenario.ts";
import type { Random } from "./world/random.ts";
import { WAREHOUSE } from "./world/replica.ts";
import type { World } from "./world/world.ts";

export interface WrittenFile {
  readonly path: string;
  readonly sizeBytes: number;
  readonly rows: readonly Row[];
  readonly partitionValues: { p?: string; s?: string | null };
}

/** The table of a run, as those see it who go straight to storage. */
export class Table {
  readonly name: string;
  readonly location: string;
  readonly codec: Codec;
  readonly reader: DeltaReader | IcebergReader;
  readonly observer: Observer;
  readonly #world: World;
  readonly #scenario: Scenario;
  #files = 0;

  constructor(world: World, scenario: Scenario, codec: Codec, name: string, violations: string[]) {
    this.name = `sim.${name}`;
    this.location = `${WAREHOUSE}/sim/${name}`;
    this.#world = world;
    this.#scenario = scenario;
    this.codec = codec;
    this.reader = scenario.variant.format === "delta" ? new DeltaReader(this) : new IcebergReader(this);
    const marginMs = Math.max(...scenario.skewsMs, 0);
    this.observer = new Observer(
      this,
      this.reader,
      () => world.scheduler.nowMs + marginMs - scenario.retentionMs,
      violations,
    );
    world.disk.watchers.push(this.observer);
  }

  readonly read = (location: string): Buffer => {
    const object = this.#world.disk.get(location);
    if (!object) throw new Error(`${location} does not exist`);
    return object.bytes;
  };

  readonly exists = (location: string): boolean => this.#world.disk.get(location) !== undefined;

  /** Usually the newest, or one just before it. */
  recentVersion(random: Random): Version {
    const { versions, newest } = this.observer;
    const back = random.pick([0, 0, 0, 1, 1, 2, 5]);
    return back === 0 ? newest : versions[Math.max(0, newest.number - back)];
  }

  /** Rows as a request carries them: with the columns of the first. */
  input(rows: readonly object[]) {
    const placements = Object.keys(rows[0]).map((name) => ({ key: name, inFile: { name } }));
    return { source: { case: "parquet", value: this.codec.encode(contentOf(rows, placements)) } };
  }

  /** One data file for each partition. The rows go by their columns' keys. */
  writeFiles(all: readonly Row[], { columns }: Definition): WrittenFile[] {
    const { partitionBy, writesFieldIds } = this.#scenario;
    const placements = writesFieldIds
      ? columns
      : columns.map(({ key, inFile: { name } }) => ({ key, inFile: { name } }));
    const homeOf = (row: Row) => (partitionBy ? (row[partitionBy]?.toString() ?? null) : undefined);
    return [...new Set(all.map(homeOf))].map((home) => {
      const rows = all.filter((row) => homeOf(row) === home);
      const [path, bytes] = [`job-${this.#files++}.parquet`, this.codec.encode(contentOf(rows, placements))];
      this.#world.disk.put(`${this.location}/${path}`, bytes);
      return {
        path,
        sizeBytes: bytes.length,
        rows,
        partitionValues: partitionBy ? { [partitionBy]: home } : {},
      };
    });
  }
}
