import type { Codec } from "./checker/codecs.ts";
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
  readonly partitionValues: { p?: string };
}

/** The table of a run, as those see it who go straight to storage. */
export class Table {
  readonly name = "sim.t";
  readonly location = `${WAREHOUSE}/sim/t`;
  readonly codec: Codec;
  readonly reader: DeltaReader | IcebergReader;
  readonly observer: Observer;
  readonly #world: World;
  readonly #isPartitioned: boolean;
  #files = 0;

  constructor(world: World, scenario: Scenario, codec: Codec) {
    this.#world = world;
    this.#isPartitioned = scenario.isPartitioned;
    this.codec = codec;
    this.reader = scenario.variant.format === "delta" ? new DeltaReader(this) : new IcebergReader(this);
    const marginMs = Math.max(...scenario.skewsMs, 0);
    this.observer = new Observer(
      this,
      this.reader,
      () => world.scheduler.nowMs + marginMs - scenario.retentionMs,
    );
    world.disk.watcher = this.observer;
  }

  readonly read = (location: string): Buffer => {
    const object = this.#world.disk.get(location);
    if (!object) throw new Error(`${location} does not exist`);
    return object.bytes;
  };

  /** Usually the newest, or one just before it. */
  recentVersion(random: Random): Version {
    const { versions } = this.observer;
    return versions[Math.max(0, versions.length - 1 - random.pick([0, 0, 0, 1, 1, 2, 5]))];
  }

  /** Rows as a request carries them. */
  input(rows: readonly Row[]) {
    return { source: { case: "parquet", value: this.codec.encode(rows) } };
  }

  /** One data file for each partition. */
  writeFiles(all: readonly Row[]): WrittenFile[] {
    const homeOf = ({ p }: Row) => (this.#isPartitioned ? String(p) : undefined);
    return [...new Set(all.map(homeOf))].map((p) => {
      const rows = all.filter((row) => homeOf(row) === p);
      const [path, bytes] = [`job-${this.#files++}.parquet`, this.codec.encode(rows)];
      this.#world.disk.put(`${this.location}/${path}`, bytes);
      return { path, sizeBytes: bytes.length, rows, partitionValues: p === undefined ? {} : { p } };
    });
  }
}
