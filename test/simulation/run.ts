import type { Database } from "../../lib/duckdb/database.ts";
import { Rewriter } from "../../services/rewriter/rewriter.ts";
import { type Across, checkAtomicity } from "./checker/atomicity.ts";
import { check, ROW_CONFLICTS } from "./checker/check.ts";
import { JSON_CODEC, PARQUET_CODEC } from "./checker/codecs.ts";
import type { RefusedCall, Request } from "./checker/history.ts";
import { modelRewriter } from "./model/rewriter.ts";
import { partnerOf, type Scenario } from "./scenario.ts";
import { Table } from "./table.ts";
import { IDS, someRows } from "./workload/choices.ts";
import { Client } from "./workload/client.ts";
import { read } from "./workload/reads.ts";
import { endRedirect } from "./workload/redirects.ts";
import { appendOf } from "./workload/statements.ts";
import { Writers } from "./workload/writers.ts";
import { type FaultPlan, NO_FAULTS } from "./world/faults.ts";
import { Random } from "./world/random.ts";
import { TurnTakingDatabase } from "./world/real-work.ts";
import { type Equipment, Replica, STAGING_FOLDER } from "./world/replica.ts";
import { LONGEST_DELAY_MS, World } from "./world/world.ts";

/** Simulated time within which any one phase must finish. */
const PHASE_LIMIT_MS = 50 * 60_000;
/** Past a full disk, and past the retries of a coordinator's own upkeep. */
const LEAST_AFTERMATH_MS = 10_000;
/** Within this, every call must end, even one that waits for what a dead process held. */
const MOST_AFTERMATH_MS = 3 * LONGEST_DELAY_MS;

/** The real things that all runs of a test share. */
export interface Machine {
  readonly database: Database;
  readonly scratchFolder: string;
}

/** Only `work` runs under the faults. */
export interface Script {
  prepare?(): Promise<unknown>;
  readonly faults: FaultPlan;
  work(): Promise<unknown>;
  afterwards?(): Promise<unknown>;
}

export interface Report {
  readonly violations: readonly string[];
  trace(): string[];
  /** How often each answer was given, and each fault injected. */
  readonly counts: ReadonlyMap<string, number>;
}

/**
 * One table, its coordinators and its callers, from the table's creation to the checker's verdict. For transactions
 * across tables it has a second side, which shares all but the table.
 */
export class Run {
  readonly scenario: Scenario;
  readonly random: Random;
  readonly world: World;
  readonly table: Table;
  readonly replicas: Replica[];
  readonly requests = new Map<string, Request>();
  readonly refused: RefusedCall[] = [];
  readonly violations: string[];
  readonly writers = new Writers(this);
  readonly sides: Run[];
  readonly across: Across;

  readonly #counts: Map<string, number>;
  readonly #database: TurnTakingDatabase;
  #names = 0;

  constructor(scenario: Scenario, machine: Machine, first?: Run) {
    this.scenario = scenario;
    this.random = new Random(~scenario.seed);
    this.world = first?.world ?? new World(this.random);
    this.violations = first?.violations ?? [];
    this.sides = first?.sides ?? [];
    this.across = first?.across ?? { names: [], cuts: [] };
    this.#counts = first ? first.#counts : new Map();
    const isReal = scenario.rewriter === "real";
    const codec = isReal ? PARQUET_CODEC : JSON_CODEC;
    this.table = new Table(this.world, scenario, codec, first ? "u" : "t", this.violations);
    this.#database = first ? first.#database : new TurnTakingDatabase(this.world.scheduler, machine.database);
    const database = this.#database as unknown as Database;
    const equipment: Equipment = {
      database,
      scratchFolder: machine.scratchFolder,
      rewriter: isReal
        ? (storage, environment) =>
            new Rewriter({ storage, environment, database, stagingFolder: STAGING_FOLDER })
        : modelRewriter,
    };
    this.replicas =
      first?.replicas ??
      scenario.skewsMs.map((skewMs, index) => new Replica(this.world, "ABC"[index], skewMs, equipment));
    this.sides.push(this);
    if (!first && scenario.activities.includes("across")) new Run(partnerOf(scenario), machine, this);
  }

  /** Old versions, and files that are not yet committed, may go. */
  get mayVacuum(): boolean {
    return this.scenario.activities.includes("vacuum");
  }

  newName(kind: string): string {
    return `${kind}-${++this.sides[0].#names}`;
  }

  newClient(): Client {
    return new Client(this, this.random.fork());
  }

  count(what: string): void {
    this.#counts.set(what, (this.#counts.get(what) ?? 0) + 1);
  }

  /** The reasons for which a write may be refused. The checker decides whether a conflict was a true one. */
  refusalsOf(method: string, hasRead: boolean): string[] {
    const reasons = hasRead ? [...ROW_CONFLICTS] : [];
    if (!this.mayVacuum) return reasons;
    if (hasRead) reasons.push("SNAPSHOT_TOO_OLD");
    return method === "commit" ? [...reasons, "FILE_VACUUMED"] : reasons;
  }

  async play(script: Script): Promise<Report> {
    const onRejection = (error: unknown) => this.violations.push(`unhandled: ${(error as Error).stack}`);
    process.on("unhandledRejection", onRejection);
    try {
      await this.#phase("setting up", async () => {
        for (const side of this.sides) await side.#create();
        await script.prepare?.();
      });
      Object.assign(this.world, { plan: script.faults, isStormy: true, isCalm: false });
      await this.#phase("the workload", script.work);
      Object.assign(this.world, { plan: NO_FAULTS, isStormy: false });
      await this.#phase("the aftermath", () => this.#outwaitFaults());
      this.world.isCalm = true;
      await this.#phase("recovering", () => this.#recover(script));
    } finally {
      for (const replica of this.replicas) replica.crash();
      await this.world.scheduler.runUntil(() => this.#database.openSessions === 0, Infinity);
      process.off("unhandledRejection", onRejection);
    }
    if (this.violations.length === 0)
      this.violations.push(
        ...checkAtomicity(
          this.sides.map(({ table }) => table.observer.source),
          this.across,
        ),
        ...this.sides.flatMap(({ table, requests, refused }) => check(table.observer, requests, refused)),
      );
    const counts = new Map([...this.#counts, ...this.world.injected]);
    return { violations: this.violations, trace: () => this.world.scheduler.trace(), counts };
  }

  async #phase(name: string, work: () => Promise<unknown>): Promise<void> {
    if (this.violations.length > 0) return;
    let isDone = false;
    work().then(
      () => {
        isDone = true;
      },
      (error) => this.violations.push(`simulation: ${error.stack}`),
    );
    this.world.scheduler.note(() => `--- ${name}`);
    const ended = await this.world.scheduler.runUntil(
      () => isDone || this.violations.length > 0,
      PHASE_LIMIT_MS,
    );
    if (!ended) this.violations.push(`live: ${name} never finished, in ${this.#unfinished()}`);
  }

  /** Until whatever a fault delayed has happened. */
  async #outwaitFaults(): Promise<void> {
    const { scheduler, longestDelayMs } = this.world;
    const delayMs = Math.max(LEAST_AFTERMATH_MS, 3 * longestDelayMs);
    await scheduler.sleep(delayMs);
    if (this.#unfinished().length > 0) await scheduler.sleep(MOST_AFTERMATH_MS - delayMs);
  }

  #unfinished(): string[] {
    return this.replicas.flatMap(({ unfinished }) => [...unfinished].map(({ method }) => method));
  }

  async #create(): Promise<void> {
    const { variant, partitionBy, properties } = this.scenario;
    const client = this.newClient();
    await client.call("createTable", {
      format: variant.format === "delta" ? 1 : 2,
      schema: "id bigint, p bigint, s string, n struct<a: bigint, b: string>, v bigint, w bigint",
      partitionBy: partitionBy ? [partitionBy] : [],
      properties: { ...properties, ...(this.sides.length > 1 && { "lakegate.soleWriter": "true" }) },
    });
    for (const most of [12, 8]) await client.write(appendOf(this, someRows(client.random, ["w"], most)));
  }

  /** No call may be left hanging, and every replica must write and read again. */
  async #recover(script: Script): Promise<void> {
    if (this.#unfinished().length > 0) this.violations.push(`live: ${this.#unfinished()} never finished`);
    await script.afterwards?.();
    for (const side of this.sides) await side.#writeAndRead();
  }

  async #writeAndRead(): Promise<void> {
    const client = this.newClient();
    await endRedirect(client);
    await this.writers.finish(client);
    for (const replica of this.replicas) {
      client.replica = replica;
      // No constraint forbids this id.
      await client.write(appendOf(this, [{ id: IDS, p: 0 }]));
      await read(client);
    }
  }
}
