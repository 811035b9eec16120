import { setMaxListeners } from "node:events";
import type { Environment } from "./environment.ts";

/** A promise together with the means to settle it. */
export interface Deferred<Result> {
  readonly promise: Promise<Result>;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export function deferred<Result = void>(): Deferred<Result> {
  let settlers: Omit<Deferred<Result>, "promise"> | undefined;
  const promise = new Promise<Result>((resolve, reject) => {
    settlers = { resolve, reject };
  });
  return { promise, ...(settlers as Omit<Deferred<Result>, "promise">) };
}

/** Waits for `promise`, and calls `onAbort` if the signal fires meanwhile. */
export async function watching<Result>(
  signal: AbortSignal,
  promise: Promise<Result>,
  onAbort: () => void,
): Promise<Result> {
  if (signal.aborted) onAbort();
  signal.addEventListener("abort", onAbort, { once: true });
  try {
    return await promise;
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

/** Waits for that long, or until the signal fires. */
export function rest(environment: Environment, delayMs: number, signal: AbortSignal): Promise<void> {
  const { promise, resolve } = deferred();
  return watching(signal, promise, resolve).finally(environment.after(delayMs, resolve));
}

/** Runs work that is done for several callers. Its signal fires once all of theirs have. */
export async function whileAnyWaits<Result>(
  signals: readonly AbortSignal[],
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const everyoneLeft = new AbortController();
  setMaxListeners(0, everyoneLeft.signal);
  const onAbort = (): void => {
    if (signals.every(({ aborted }) => aborted)) everyoneLeft.abort();
  };
  onAbort();
  for (const signal of signals) signal.addEventListener("abort", onAbort);
  try {
    return await work(everyoneLeft.signal);
  } finally {
    for (const signal of signals) signal.removeEventListener("abort", onAbort);
  }
}

/** Runs the work for one key one piece after another. */
export class OneAtATime<Key> {
  readonly #running = new Map<Key, Promise<unknown>>();

  has(key: Key): boolean {
    return this.#running.has(key);
  }

  async run<Result>(key: Key, work: () => Promise<Result>): Promise<Result> {
    while (this.#running.has(key)) await this.#running.get(key);
    const done = deferred();
    this.#running.set(key, done.promise);
    try {
      return await work();
    } finally {
      this.#running.delete(key);
      done.resolve();
    }
  }
}
