import { randomUUID } from "node:crypto";

/** Time and randomness, passed in so that a test or a seed can replay a run. */
export interface Environment {
  /** Milliseconds since 1970. */
  now(): number;
  /** Calls `callback` once, unless the returned function is called first. */
  after(delayMs: number, callback: () => void): () => void;
  /** A random UUID in its canonical form. */
  uuid(): string;
}

export const systemEnvironment: Environment = {
  now: Date.now,
  after(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
  uuid: randomUUID,
};

export function sleep(environment: Environment, delayMs: number): Promise<void> {
  return new Promise((resolve) => environment.after(delayMs, resolve));
}
