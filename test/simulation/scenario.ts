import { type Activity, activitiesOn } from "./workload/activities.ts";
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

/** Some seeds keep to writers and one of these, which otherwise seldom come between a Prepare and its commit. */
const MEETING_EPOCHS: readonly Activity[] = [
  "statement",
  "alter",
  "evolve",
  "redirect",
  "restWrite",
  "restAlter",
];

/** What every sixth seed does besides. */
const BY_SEED: readonly (readonly Activity[])[] = [
  ["across", "across", "versions"],
  [],
  ["steps"],
  [],
  [],
  [],
];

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
  readonly partitionBy: "p" | "s" | undefined;
  /** Into the files that others write. Without them, Iceberg finds a column by its name. */
  readonly writesFieldIds: boolean;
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

/** The second table of a scenario with transactions across tables. */
export function partnerOf(scenario: Scenario): Scenario {
  const { seed, rewriter, activities, skewsMs, retentionMs, hangUpRate } = scenario;
  const own = scenarioOf(seed + 1 + Math.floor(seed / VARIANTS.length), rewriter);
  return {
    ...own,
    activities,
    skewsMs,
    retentionMs,
    hangUpRate,
    writesFieldIds: own.writesFieldIds || mayRename(scenario),
  };
}

export function mayRename({ activities }: Pick<Scenario, "activities">): boolean {
  return activities.includes("alter") || activities.includes("restAlter");
}

/** Each seed leaves out some activities and some faults, so that the others meet more often. */
export function scenarioOf(seed: number, rewriter: Scenario["rewriter"]): Scenario {
  const random = new Random(seed);
  const variant = VARIANTS[seed % VARIANTS.length];
  const skewMs = random.pick([0, 0, 50, 2_000]);
  // Checkpoints take a real DuckDB, and so most of a run's time.
  const checkpoints = random.chance(rewriter === "real" ? 1 : 0.03);
  const upkeep: Record<string, string> =
    variant.format === "delta"
      ? {
          "delta.checkpointInterval": String(checkpoints ? random.between(3, 8) : 1_000),
          "delta.logRetentionDuration": "interval 0 seconds",
        }
      : {
          "write.metadata.previous-versions-max": String(random.pick([1, 3, 100])),
          "lakegate.rest.rebaseAppends": String(random.chance(0.3)),
        };
  const isAboutEpochs = random.chance(0.15);
  const hasFaults = random.chance(isAboutEpochs ? 0.4 : 0.75);
  // Work is combined only where several wait for the same files at once.
  const isCrowded = random.chance(0.2);
  const possible = activitiesOn(variant.format).filter((name) => !BY_SEED.flat().includes(name));
  const activities: Activity[] = [
    random.pick(["statement", "transaction", "job"] as const),
    ...(isAboutEpochs
      ? (["writer", "writer", random.pick(possible.filter((name) => MEETING_EPOCHS.includes(name)))] as const)
      : random.some(possible, 0.3)),
    ...BY_SEED[seed % BY_SEED.length],
  ];
  return {
    seed,
    rewriter,
    variant,
    properties: { ...variant.properties, ...upkeep, ...(random.chance(0.1) && AUTO_OPTIMIZE) },
    partitionBy: random.pick([undefined, undefined, undefined, "p", "p", "s"]),
    writesFieldIds: random.chance(0.5) || mayRename({ activities }),
    skewsMs: Array.from({ length: random.pick(isAboutEpochs ? [1, 1, 2] : [1, 2, 2, 3]) }, () =>
      random.between(-skewMs, skewMs),
    ),
    retentionMs: random.pick([0, 0, 200, 3_000]),
    clients: isCrowded ? random.between(8, 12) : random.between(2, 5),
    stepsPerClient: isCrowded ? 1 : random.between(2, 4),
    activities,
    writers: [random.pick(Object.keys(WRITERS)), isAboutEpochs ? "reader" : "loader"],
    faults: hasFaults ? random.some(FAULTS, 0.5) : [],
    faultRate: random.pick([0.003, 0.01, 0.03]),
    hangUpRate: hasFaults ? random.pick([0, 0.1, 0.4]) : 0,
  };
}
