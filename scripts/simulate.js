// Runs many of the simulation's seeds, in one process for each core.
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { compile, copySource } from "./simulate/compile.js";
import { runSeeds } from "./simulate/seeds.js";

const USAGE = "Usage: simulate.js [FIRST_SEED [COUNT]] [--real] [--processes N] [--counts]";
const DEFAULT_COUNTS = { model: 100_000, real: 1_000 };
const PROGRESS_INTERVAL_MS = 30_000;

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { real: { type: "boolean" }, processes: { type: "string" }, counts: { type: "boolean" } },
  });
  const rewriter = values.real ? "real" : "model";
  const [first, count, processes] = [
    positionals[0] ?? 1,
    positionals[1] ?? DEFAULT_COUNTS[rewriter],
    values.processes ?? availableParallelism(),
  ].map(Number);
  if (
    positionals.length > 2 ||
    ![first, count, processes].every((each) => Number.isInteger(each) && each > 0)
  )
    throw new Error("the first seed, the count and the processes are positive whole numbers");
  return { first, count, rewriter, processes, showsCounts: values.counts };
}

function replayCommand(seed, rewriter) {
  const settings = ["LAKEGATE_ACTIVITIES", "LAKEGATE_FAULTS"].filter((name) => process.env[name]);
  const prefix = settings.map((name) => `${name}=${process.env[name]} `).join("");
  return `${prefix}npm run test:simulation:long -- ${seed} 1${rewriter === "real" ? " --real" : ""}`;
}

async function simulate(worker, options) {
  const { first, count, rewriter, showsCounts } = options;
  const [startedMs, totals, failed] = [Date.now(), new Map(), []];
  let done = 0;
  const progress = () =>
    `${done} of ${count} seeds from ${first} in ${Math.round((Date.now() - startedMs) / 1000)} s, ${failed.length} failed`;
  setInterval(() => console.log(progress()), PROGRESS_INTERVAL_MS).unref();
  await runSeeds(worker, options, ({ seed, failure, counts }) => {
    done++;
    for (const [what, times] of counts) totals.set(what, (totals.get(what) ?? 0) + times);
    if (!failure) return;
    failed.push(seed);
    console.log(`${failure}\n  replay: ${replayCommand(seed, rewriter)}`);
  });
  if (showsCounts) for (const what of [...totals.keys()].sort()) console.log(`${what}: ${totals.get(what)}`);
  console.log(progress());
  return failed.length === 0;
}

let options;
try {
  options = readArguments();
} catch (error) {
  console.error(`${error.message}\n${USAGE}`);
  process.exit(2);
}
process.exitCode = (await simulate(compile(copySource()), options)) ? 0 : 1;
