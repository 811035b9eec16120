import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { vi } from "vitest";
import { type Environment, systemEnvironment } from "../../lib/environment.ts";
import { LocalStorage } from "../../lib/storage/local.ts";
import type { TestTable } from "./lake.ts";

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;

/** The system's time, which a test can move ahead. The timers that it passes then fire. */
export class SkippingClock implements Environment {
  readonly uuid = systemEnvironment.uuid;
  readonly #timers = new Set<{ atMs: number; fire(): void }>();
  #aheadMs = 0;

  now(): number {
    return Date.now() + this.#aheadMs;
  }

  after(delayMs: number, callback: () => void): () => void {
    const cancel = () => {
      this.#timers.delete(timer);
      clearTimeout(real);
    };
    const fire = () => {
      cancel();
      callback();
    };
    const timer = { atMs: this.now() + delayMs, fire };
    const real = setTimeout(fire, delayMs);
    this.#timers.add(timer);
    return cancel;
  }

  skip(ms: number): void {
    this.#aheadMs += ms;
    for (const timer of [...this.#timers]) if (timer.atMs <= this.now()) timer.fire();
  }
}

/** The properties that keep history, and the files that it needs, for so long. */
export function retentionOf(format: "delta" | "iceberg", seconds: number): Record<string, string> {
  if (format === "iceberg") return { "history.expire.max-snapshot-age-ms": String(seconds * 1000) };
  const interval = `interval ${seconds} seconds`;
  return { "delta.deletedFileRetentionDuration": interval, "delta.logRetentionDuration": interval };
}

export const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000, interval: 20 });

/** Waits until a visit has succeeded at that time or later. */
export function visitedSince(table: TestTable, sinceMs: number): Promise<unknown> {
  return eventually(async () => {
    const seconds = await table.lake.metric("lakegate_table_last_upkeep_timestamp_seconds", {
      table: table.name,
    });
    if (seconds * 1000 < sinceMs) throw new Error(`${table.name} has had no upkeep since ${sinceMs}`);
  });
}

/** The tables that have a note of upkeep. The gauges run ahead of the notes, so one may be half written. */
export async function notedIn(warehouse: string): Promise<string[]> {
  return (await new LocalStorage().list(join(warehouse, "_lakegate", "upkeep"))).map(({ name }) => name);
}

/** The files in a folder, at any depth. */
export async function namesIn(...folder: string[]): Promise<string[]> {
  const entries = await readdir(join(...folder), { recursive: true, withFileTypes: true }).catch(() => []);
  return entries
    .filter((entry) => entry.isFile())
    .map(({ name }) => name)
    .sort();
}
