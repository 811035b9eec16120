import { type Environment, sleep } from "../environment.ts";

/** Work that can pause. It yields what each step has cost, in terms tested against a file. */
export type Steps<Result> = Generator<number, Result, void>;

/** The work between two turns of other requests. */
export const TERMS_PER_TURN = 200_000;

/** Making a file's objects and reading its statistics costs about as much as testing this many terms. */
export const TERMS_PER_FILE = 64;

export function atOnce<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

export async function inTurns<Result>(
  steps: Steps<Result>,
  environment: Environment,
  signal?: AbortSignal,
): Promise<Result> {
  for (let spent = 0; ; ) {
    const step = steps.next();
    if (step.done) return step.value;
    spent += step.value;
    if (spent < TERMS_PER_TURN) continue;
    spent = 0;
    await sleep(environment, 0);
    signal?.throwIfAborted();
  }
}

/** The items that pass a test, which costs `cost` for each. */
export function* passing<Item>(
  items: Iterable<Item>,
  test: (item: Item) => boolean,
  cost: number,
): Steps<Item[]> {
  const passed = [];
  for (const item of items) {
    if (test(item)) passed.push(item);
    yield cost;
  }
  return passed;
}
