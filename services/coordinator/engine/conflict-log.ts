import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { LakegateError } from "../../../lib/errors.ts";
import type { Context } from "./context.ts";

export type LoggedConflict = Record<string, string | bigint | Timestamp>;

const MAX_CONFLICTS = 1_000;
const WITHOUT_VALUES = new Set(
  "time reason requestId writer readVersion winningVersion winningWriter tier fallback".split(" "),
);

/** A table's latest refusals, in memory. */
export class ConflictLog {
  readonly #context: Context;
  readonly #label: string;
  readonly #conflicts: LoggedConflict[] = [];

  constructor(context: Context, tableLabel: string) {
    this.#context = context;
    this.#label = tableLabel;
  }

  record(
    {
      requestId,
      writer,
      readVersion = 0n,
    }: { requestId: string; writer: string; readVersion?: bigint | undefined },
    { reason, message, metadata }: LakegateError,
  ): void {
    const { winningVersion, tier = "metadata", ...facts } = metadata;
    this.#context.metrics.conflicts.inc({ table: this.#label, reason, tier });
    this.#conflicts.push({
      ...facts,
      ...(winningVersion !== undefined && { winningVersion: BigInt(winningVersion) }),
      time: timestampFromMs(this.#context.environment.now()),
      reason,
      message,
      requestId,
      writer,
      readVersion,
      tier,
    });
    if (this.#conflicts.length > MAX_CONFLICTS) this.#conflicts.shift();
  }

  /** Leaves who lost to whom and when, but no row, predicate or path. */
  forgetValues(): void {
    for (const [index, conflict] of this.#conflicts.entries()) {
      const facts = Object.entries(conflict).filter(([name]) => WITHOUT_VALUES.has(name));
      this.#conflicts[index] = {
        ...Object.fromEntries(facts),
        message: `${conflict.reason}: the details were erased`,
      };
    }
  }

  /** Newest first. A limit of 0 gives all. */
  latest(limit: number): LoggedConflict[] {
    return this.#conflicts.toReversed().slice(0, limit > 0 ? limit : MAX_CONFLICTS);
  }
}
