import type { Environment } from "../../../lib/environment.ts";
import { LakegateError, type Reason } from "../../../lib/errors.ts";
import { type Operation, takesSpace } from "./faults.ts";
import { currentSession } from "./real-work.ts";
import type { World } from "./world.ts";

/** One life of a coordinator: its clock, and its calls to the outside, which the world may disturb. */
export class Process implements Environment {
  readonly name: string;
  readonly world: World;
  isAlive = true;
  /** Each is told when the process dies. */
  readonly onCrash = new Set<() => void>();
  readonly #skewMs: number;

  constructor(world: World, name: string, skewMs: number) {
    this.world = world;
    this.name = name;
    this.#skewMs = skewMs;
  }

  now(): number {
    return this.world.scheduler.nowMs + this.#skewMs;
  }

  after(delayMs: number, callback: () => void): () => void {
    return this.world.scheduler.after(delayMs, () => this.isAlive && callback());
  }

  uuid(): string {
    return this.world.ids.uuid();
  }

  crash(): void {
    if (!this.isAlive) return;
    this.isAlive = false;
    this.world.scheduler.note(() => `${this.name} dies`);
    for (const tell of this.onCrash) tell();
  }

  /** Sends `effect` over the network and its result back. A dead process hears nothing. */
  call<Result>(operation: Operation, failure: Reason, effect: () => Result): Promise<Awaited<Result>> {
    const { scheduler } = this.world;
    const session = currentSession();
    session?.pause();
    return new Promise((resolve, reject) => {
      const error = () =>
        new LakegateError(failure, `could not ${operation.verb} ${operation.subject}: injected`);
      const answer = (delayMs: number, settle: () => void) =>
        scheduler.after(delayMs, () => {
          session?.resume();
          if (this.isAlive) settle();
          // Real work holds real resources, so it is unwound instead of being left to hang.
          else if (session) reject(error());
        });
      const fail = () => answer(this.world.latency(), () => reject(error()));
      if (!this.isAlive) return void fail();

      const fault = this.world.faultFor(operation);
      const delay = (isLong: boolean) => (isLong ? this.world.longDelay() : this.world.latency());
      if (fault === "fail" || fault === "land-late") fail();
      if (fault === "fail") return;
      if (fault === "crash") this.crash();
      scheduler.after(delay(fault === "stall" || fault === "land-late"), async () => {
        const isRefused = this.world.isDiskFull && takesSpace(operation);
        scheduler.note(
          () =>
            `${this.name} ${operation.verb} ${operation.subject} ${isRefused ? "(disk full)" : (fault ?? "")}`,
        );
        const settle = await (async () => {
          if (isRefused) throw error();
          return effect();
        })().then(
          (result) => () => resolve(result),
          (thrown) => () => reject(thrown),
        );
        if (fault === "lose-reply") fail();
        else if (fault !== "land-late") answer(delay(fault === "stall-reply"), settle);
      });
    });
  }
}
