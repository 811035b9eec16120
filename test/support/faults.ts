import type { Seams } from "../../cli/embedded.ts";
import { deferred } from "../../lib/deferred.ts";
import { LakegateError } from "../../lib/errors.ts";

/** Stands in for one call. `real` makes the call itself. */
type Interceptor = (real: () => Promise<unknown>) => Promise<unknown>;
type Matcher = (method: string, subject: string) => boolean;

/** The conditional write that makes a version, on either format. */
export const PUBLISH: Matcher = (method, location) =>
  method === "create" && /(_delta_log\/\d+\.json|metadata\/v\d+\.metadata\.json)$/.test(location);

export const task =
  (kind: string): Matcher =>
  (method, subject) =>
    method === "run" && subject === kind;

const outage = () => new LakegateError("STORAGE_UNAVAILABLE", "an injected fault");

export const fails: Interceptor = () => Promise.reject(outage());
export const losesReply: Interceptor = (real) => real().then(() => Promise.reject(outage()));
export const isSentTwice: Interceptor = (real) => real().then(real);

/** Injects faults into the real storage and task runner of a `Lake`. */
export class Faults {
  /** Every call so far, as `method subject`. */
  readonly calls: string[] = [];
  #rules: { matches: Matcher; interceptor: Interceptor; times: number }[] = [];

  readonly #paused: { resolve(): void }[] = [];

  readonly seams: Seams = { storage: (real) => this.#wrap(real), tasks: (real) => this.#wrap(real) };

  on(matches: Matcher, interceptor: Interceptor, times = 1): void {
    this.#rules.push({ matches, interceptor, times });
  }

  /** Stops the next matching call before it is made, until `resume`. */
  pause(matches: Matcher): { reached: Promise<void>; resume(): void } {
    const [reached, resumed] = [deferred(), deferred()];
    this.#paused.push(resumed);
    this.on(matches, (real) => {
      reached.resolve();
      return resumed.promise.then(real);
    });
    return { reached: reached.promise, resume: resumed.resolve };
  }

  clear(): void {
    this.#rules = [];
    for (const paused of this.#paused.splice(0)) paused.resolve();
    this.calls.length = 0;
  }

  #wrap<Real extends object>(real: Real): Real {
    return new Proxy(real, {
      get: (target, method: string) => {
        const member = Reflect.get(target, method);
        if (typeof member !== "function") return member;
        return (...args: unknown[]) => {
          const subject = String(args[method === "adopt" ? 1 : 0]);
          this.calls.push(`${method} ${subject}`);
          const rule = this.#rules.find(({ matches, times }) => times > 0 && matches(method, subject));
          if (!rule) return member.apply(target, args);
          rule.times--;
          return rule.interceptor(() => member.apply(target, args));
        };
      },
    });
  }
}

/** Runs a REST client's change of schema as another catalog would take it: without Lakegate's empty snapshot. */
export async function withoutSnapshot(faults: Faults, change: () => Promise<unknown>): Promise<void> {
  faults.on((method, location) => method === "put" && /\/snap-[^/]*\.avro$/.test(location), fails);
  await change();
}
