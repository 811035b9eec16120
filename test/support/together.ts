import { expect } from "vitest";
import { type Faults, PUBLISH } from "./faults.ts";
import type { Lake } from "./lake.ts";

type Send = () => Promise<{ version: bigint }>;

export function queuesOf(lake: Lake, faults: Faults) {
  const until = (metric: string, value: number) =>
    expect.poll(() => lake.metric(`lakegate_${metric}`), { interval: 5, timeout: 30_000 }).toBe(value);

  /** Holds up `first` until the others wait behind it, so that they get one version. */
  async function together(first: Send, queue: "commit" | "statement", others: Send[]): Promise<bigint> {
    const publish = faults.pause(PUBLISH);
    const replies = [first()];
    await publish.reached;
    for (const send of others) await until(`${queue}_queue_depth`, replies.push(send()) - 1);
    publish.resume();
    const versions = (await Promise.all(replies)).slice(1).map(({ version }) => version);
    expect(new Set(versions).size).toBe(1);
    return versions[0];
  }
  return { until, together };
}
