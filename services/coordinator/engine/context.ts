import type { Environment } from "../../../lib/environment.ts";
import type { Storage } from "../../../lib/storage/storage.ts";
import type { TaskRunner } from "../../../lib/tasks/tasks.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import type { Metrics } from "../../../lib/telemetry/metrics.ts";

/** What every part of a coordinator works with. */
export interface Context {
  readonly storage: Storage;
  readonly environment: Environment;
  readonly tasks: TaskRunner;
  readonly metrics: Metrics;
  readonly logger: Logger;
  /** Where uploads and large task results wait. */
  readonly stagingFolder: string;
}

/** One caller's request, as long as it lasts. */
export interface Call {
  /** Fires when the caller gives up, or its deadline passes. */
  readonly signal: AbortSignal;
  /** Who the caller proved to be. Absent when authentication is off. */
  readonly principal?: string | undefined;
  /** Hears how far long work has got. */
  readonly report?: ((progress: WorkProgress) => void) | undefined;
}

export interface WorkProgress {
  readonly done: number;
  readonly total: number;
  /** Such as `files deleted`. */
  readonly unit: string;
}
