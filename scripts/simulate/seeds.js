import { fork } from "node:child_process";

/** Simulated time cannot stop a loop that never yields. */
const SEED_LIMIT_MS = 120_000;
/** Nearly all that a seed allocates dies with it, so a large young generation spares most collections. */
const NODE_OPTIONS = ["--max-semi-space-size=64"];

/** A process that runs one seed at a time. */
class Worker {
  isAlive = true;
  #child;
  #settle;

  constructor(path, env) {
    this.#child = fork(path, { execArgv: [...process.execArgv, ...NODE_OPTIONS], env });
    this.#child.on("message", (message) => this.#settle(message));
    this.#child.on("exit", (code, signal) => {
      this.isAlive = false;
      this.#settle({ death: signal ?? `status ${code}` });
    });
  }

  async ready() {
    const { death } = await this.#answer();
    if (death) throw new Error(`the simulation did not start: it ended with ${death}`);
  }

  async run(seed, rewriter) {
    this.#child.send({ seed, rewriter });
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), SEED_LIMIT_MS);
    const { death, ...result } = await this.#answer();
    clearTimeout(timer);
    if (!death) return result;
    return {
      failure: `seed ${seed} ${rewriter} violates live: its process hung or died (${death})`,
      counts: [],
    };
  }

  stop() {
    if (this.isAlive) this.#child.disconnect();
  }

  #answer() {
    return new Promise((resolve) => {
      this.#settle = resolve;
    });
  }
}

/** Runs `count` seeds from `first`, and tells `onResult` of each. No more are started once that gives "stop". */
export async function runSeeds(path, { first, count, rewriter, processes, env = process.env }, onResult) {
  let [next, end] = [first, first + count];
  const work = async () => {
    let worker;
    for (let seed = next++; seed < end; seed = next++) {
      if (!worker?.isAlive) {
        worker = new Worker(path, env);
        await worker.ready();
      }
      if (onResult({ seed, ...(await worker.run(seed, rewriter)) }) === "stop") end = 0;
    }
    worker?.stop();
  };
  await Promise.all(Array.from({ length: processes }, work));
}
