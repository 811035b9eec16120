// Usage: mutate.js [NAME...]
// Breaks one rule at a time in a temporary copy of the source, and searches the simulation's seeds for one that
// shows it. A break counts as caught only if that seed passes once the rule is mended.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MUTATIONS } from "./mutate/mutations.js";
import { compile, copySource } from "./simulate/compile.js";
import { runSeeds } from "./simulate/seeds.js";

const MAX_SEEDS = { model: 3_000, real: 1_000 };

/** The first failure among the seeds that `isWanted`. */
async function search(worker, { rewriter = "model", activities, faults = "" }, first, count, isWanted) {
  const env = { ...process.env, LAKEGATE_ACTIVITIES: activities, LAKEGATE_FAULTS: faults };
  let found;
  await runSeeds(worker, { first, count, rewriter, processes: 1, env }, ({ seed, failure = "" }) => {
    const [, rule, detail] = /violates (\w+): (.*?)(?: \(trace: .*)?$/m.exec(failure) ?? [];
    if (rule && isWanted(rule)) found = { seed, rule, detail };
    return found && "stop";
  });
  return found;
}

/** Gives the worker as it is with the edits in place. */
function compileBroken(copy, edits) {
  const originals = new Map(
    edits.map(([file]) => [join(copy, file), readFileSync(join(copy, file), "utf8")]),
  );
  try {
    for (const [file, text, replacement] of edits) {
      const pieces = readFileSync(join(copy, file), "utf8").split(text);
      if (pieces.length !== 2) throw new Error(`${file} has ${text} ${pieces.length - 1} times, not once`);
      writeFileSync(join(copy, file), pieces.join(replacement));
    }
    return compile(copy, "broken");
  } finally {
    for (const [path, content] of originals) writeFileSync(path, content);
  }
}

async function catchBreak(copy, soundWorker, mutation) {
  const seeds = MAX_SEEDS[mutation.rewriter ?? "model"];
  // A break may first show as a side effect, which proves nothing about the check of its own rule.
  const isOwnRule = (rule) => mutation.violates.includes(rule);
  const found = await search(compileBroken(copy, mutation.edits), mutation, 1, seeds, isOwnRule);
  if (!found) throw new Error(`none of ${seeds} seeds shows it`);
  const verdict = `seed ${found.seed} violates ${found.rule}: ${found.detail}`;
  if (await search(soundWorker, mutation, found.seed, 1, () => true))
    throw new Error(`${verdict}, but fails without the break too`);
  return verdict;
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(MUTATIONS);
if (!names.every((name) => Object.hasOwn(MUTATIONS, name))) {
  console.error(`Usage: mutate.js [NAME...], with names from: ${Object.keys(MUTATIONS).join(", ")}`);
  process.exit(2);
}
const copy = copySource();
const soundWorker = compile(copy);
for (const name of names) {
  const heading = `${name} (${MUTATIONS[name].rule})`;
  try {
    console.log(`caught  ${heading}\n        ${await catchBreak(copy, soundWorker, MUTATIONS[name])}`);
  } catch (error) {
    console.log(`MISSED  ${heading}\n        ${error.message}`);
    process.exitCode = 1;
  }
}
