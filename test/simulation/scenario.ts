import { ACTIVITIES, type Activity } from "./workload/activities.ts";
import { WRITERS } from "./workload/epochs.ts";
import { FAULTS, type Fault } from "./world/faults.ts";
import { Random } from "./world/random.ts";

export interface Variant {
  readonly name: string;
  readonly format: "delta" | "iceberg";
  readonly properties: Readonly<Record<string, string>>;
}

const MERGE_ON_READ = Object.fromEntries(
  ["delete", "update", "merge"].map((each) => [`write.${each}.mode`, "merge-on-read"]),
);

const AUTO_OPTIMIZE = { "lakegate.optimize.auto": "true", "lakegate.optimize.minFiles": "4" };

export const VARIANTS: readonly Variant[] = [
  { name: "Delta, copy-on-write", format: "delta", properties: {} },
  { name: "Delta, deletion vectors", format: "delta", properties: { "delta.enableDeletionVectors": "true" } },
  { name: "Iceberg, copy-on-write", format: "iceberg", properties: {} },
  { name: "Iceberg, position deletes", format: "iceberg", properties: MERGE_ON_READ },
  {
    name: "Iceberg, deletion vectors",
    format: "iceberg",
    properties: { ...MERGE_ON_READ, "format-version": "3" },
  },
];

/** Everything about a run that is settled before it starts. */
export interface Scenario {
  readonly seed: number;
  readonly rewriter: "model" | "real";
  readonly variant: Variant;
  readonly properties: Readonly<Record<string, string>>;
  readonly isPartitioned: boolean;
  /** For each replica, how far its clock is ahead. */
  readonly skewsMs: readonly number[];
  /** What every vacuum is told to keep. */
  readonly retentionMs: number;
  readonly clients: number;
  readonly stepsPerClient: number;
  readonly activities: readonly Activity[];
  /** The names that two-phase writers compete for. */
  readonly writers: readonly string[];
  readonly faults: readonly Fault[];
  readonly faultRate: number;
  /** The share of calls whose caller does not wait long. */
  readonly hangUpRate: number;
}

/** Each seed leaves out some activities and some faults, so that the others meet more often. */
export function scenarioOf(seed: number, rewriter: Scenario["rewriter"]): Scenario {
  const random = new Random(seed);
  const variant = VARIANTS[seed % VARIANTS.length];
  const hasFaults = random.chance(0.75);
  const skewMs = random.pick([0, 0, 50, 2_000]);
  // Checkpoints take a real DuckDB, and so most of a run's time.
  const checkpoints = random.chance(rewriter === "real" ? 1 : 0.03);
  const upkeep: Record<string, string> =
    variant.format === "delta"
      ? {
          "delta.checkpointInterval": String(checkpoints ? random.between(3, 8) : 1_000),
          "delta.logRetentionDuration": "interval 0 seconds",
        }
      : { "write.metadata.previous-versions-max": String(random.pick([1, 3, 100])) };
  return {
    seed,
    rewriter,
    variant,
    properties: { ...variant.properties, ...upkeep, ...(random.chance(0.1) && AUTO_OPTIMIZE) },
    isPartitioned: random.chance(0.5),
    skewsMs: Array.from({ length: random.pick([1, 2, 2, 3]) }, () => random.between(-skewMs, skewMs)),
    retentionMs: random.pick([0, 0, 200, 3_000]),
    clients: random.between(2, 5),
    stepsPerClient: random.between(2, 4),
    activities: [
      random.pick(["statement", "transaction", "job"] as const),
      ...random.some(Object.keys(ACTIVITIES) as Activity[], 0.35),
    ],
    writers: [random.pick(Object.keys(WRITERS)), "loader"],
    faults: hasFaults ? random.some(FAULTS, 0.5) : [],
    faultRate: random.pick([0.003, 0.01, 0.03]),
    hangUpRate: hasFaults ? random.pick([0, 0.1, 0.4]) : 0,
  };
}
