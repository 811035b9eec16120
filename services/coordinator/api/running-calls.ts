import { deferred } from "../../../lib/deferred.ts";
import type { Environment } from "../../../lib/environment.ts";
import { type Layer, streamsReplies } from "./handlers.ts";

const MAX_WAIT_MS = 10_000;

interface Running {
  readonly startedMs: number;
  /** Those who wait for it to end. */
  waiters?: (() => void)[];
}

/** The calls that a coordinator is serving, by which an erasure tells their files from a crash's. */
export class RunningCalls {
  readonly #environment: Environment;
  readonly #running = new Set<Running>();

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  readonly layer: Layer = (method, next) => {
    // A two-way stream is made of unary calls, and an erasure stages nothing.
    if (method.methodKind === "bidi_streaming" || method.name === "Erase") return next;
    const begin = (): (() => void) => this.#begin();
    if (!streamsReplies(method)) {
      return async (request, rpc) => {
        const end = begin();
        try {
          return await (next(request, rpc) as Promise<object>);
        } finally {
          end();
        }
      };
    }
    return async function* (request, rpc) {
      const end = begin();
      try {
        yield* next(request, rpc) as AsyncIterable<object>;
      } finally {
        end();
      }
    };
  };

  /** Waits a while for the calls that are running now. Gives when the oldest of them that is left began. */
  async outlast(): Promise<number> {
    const calls = [...this.#running];
    const late = deferred();
    const stopTimer = this.#environment.after(MAX_WAIT_MS, late.resolve);
    const ends = calls.map(
      (call) =>
        new Promise<void>((resolve) => {
          call.waiters = [...(call.waiters ?? []), resolve];
        }),
    );
    await Promise.race([Promise.all(ends), late.promise]).finally(stopTimer);
    return calls.find((call) => this.#running.has(call))?.startedMs ?? Infinity;
  }

  #begin(): () => void {
    const call: Running = { startedMs: this.#environment.now() };
    this.#running.add(call);
    return () => {
      this.#running.delete(call);
      for (const waiter of call.waiters ?? []) waiter();
    };
  }
}
