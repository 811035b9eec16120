import { type Definition, has, renamed, withColumn } from "../checker/definition.ts";
import type { Intent } from "../checker/history.ts";
import { NO_CHANGE } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import { IDS } from "./choices.ts";
import type { Client } from "./client.ts";

/** A change of definition, as AlterTable takes it and as the checker does. */
export interface Alteration extends Pick<Intent, "fits" | "mayHarmEpochs"> {
  readonly steps: readonly object[];
  redefine(definition: Definition): Definition;
}

type Maker = (run: Run, random: Random, seen: Definition) => Alteration;

const step = (kind: string, value: object) => ({ kind: { case: kind, value } });
const rename = (column: string, newName: string) => step("renameColumn", { column, newName });

const addColumn: Maker = (_run, random, seen) => {
  const name = has(seen, "x") || random.chance(0.2) ? "y" : "x";
  return {
    steps: [step("addColumn", { definition: `${name} bigint` })],
    fits: (definition) => !has(definition, name),
    redefine: (definition) => withColumn(definition, name),
  };
};

const renameColumn: Maker = (_run, _random, seen) => {
  const [from, to] = has(seen, "w") ? (["w", "u"] as const) : (["u", "w"] as const);
  return {
    steps: [rename(from, to)],
    mayHarmEpochs: true,
    fits: (definition) => has(definition, from),
    redefine: (definition) => renamed(definition, { [from]: to }),
  };
};

/** Every statement still parses afterwards, so only the check of the definition can stop one. */
const swapColumns: Maker = (_run, _random, seen) => {
  const other = has(seen, "w") ? "w" : "u";
  return {
    steps: [rename("v", "swapped"), rename(other, "v"), rename("swapped", other)],
    mayHarmEpochs: true,
    fits: (definition) => has(definition, other),
    redefine: (definition) => renamed(definition, { v: other, [other]: "v" }),
  };
};

const setComment: Maker = (run) => {
  const comment = run.newName("comment");
  return {
    steps: [step("setComment", { column: "id", comment })],
    redefine: (definition) => ({ ...definition, comment }),
  };
};

const setWatermark: Maker = (run) => {
  const watermark = run.newName("watermark");
  return {
    steps: [step("setProperty", { key: "etl.watermark", value: watermark })],
    redefine: (definition) => ({ ...definition, watermark }),
  };
};

const addConstraint: Maker = (run, random) => {
  const taken = run.table.observer.newest.rows.map(({ id }) => id);
  const ids = Array.from({ length: 3 }, () => random.below(IDS));
  const [name, id] = [
    run.newName("not").replace("-", "_"),
    ids.find((each) => !taken.includes(each)) ?? ids[0],
  ];
  return {
    steps: [step("addConstraint", { name, condition: `id <> ${id}` })],
    mayHarmEpochs: true,
    redefine: (definition) => ({ ...definition, constraints: { ...definition.constraints, [name]: id } }),
  };
};

const changeConstraint: Maker = (run, random, seen) => {
  const [name] = Object.keys(seen.constraints);
  if (!name || random.chance(0.5)) return addConstraint(run, random, seen);
  return {
    steps: [step("dropConstraint", { name })],
    mayHarmEpochs: true,
    fits: ({ constraints }) => name in constraints,
    redefine({ constraints: { [name]: _dropped, ...constraints }, ...rest }) {
      return { ...rest, constraints };
    },
  };
};

const MAKERS = [
  addColumn,
  addColumn,
  renameColumn,
  swapColumns,
  swapColumns,
  setComment,
  setWatermark,
  setWatermark,
];

export function someAlteration(run: Run, random: Random): Alteration {
  const makers =
    run.scenario.variant.format === "delta" ? [...MAKERS, changeConstraint, changeConstraint] : MAKERS;
  return random.pick(makers)(run, random, run.table.observer.newest.definition);
}

export async function alter(client: Client): Promise<void> {
  const { run, random } = client;
  const { steps, ...meaning } = someAlteration(run, random);
  const read = random.chance(0.2) ? run.table.recentVersion(random) : undefined;
  await client.write({
    method: "alterTable",
    fields: { alterations: steps, readVersion: read && BigInt(read.number) },
    intent: { ...meaning, read, reads: [], effect: () => NO_CHANGE },
  });
}
