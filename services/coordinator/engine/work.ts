import type { Environment } from "../../../lib/environment.ts";
import type { Call, WorkProgress } from "./context.ts";

export interface Work {
  readonly table: string;
  readonly operation: string;
  readonly writer?: string | undefined;
  readonly principal?: string | undefined;
  readonly requestId?: string | undefined;
}

export interface RunningWork extends Work {
  readonly startedMs: number;
  progress?: WorkProgress;
}

/** What a coordinator is doing, for operators to see. */
export class WorkList {
  readonly #environment: Environment;
  readonly #running = new Set<RunningWork>();

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** Oldest first. */
  get running(): RunningWork[] {
    return [...this.#running];
  }

  /** It is listed until `end` is called. */
  begin(work: Work): { report: NonNullable<Call["report"]>; end(): void } {
    const running: RunningWork = { ...work, startedMs: this.#environment.now() };
    this.#running.add(running);
    return {
      report: (progress) => {
        running.progress = progress;
      },
      end: () => this.#running.delete(running),
    };
  }

  async during<Result>(
    work: Work,
    run: (report: NonNullable<Call["report"]>) => Promise<Result>,
  ): Promise<Result> {
    const { report, end } = this.begin(work);
    try {
      return await run(report);
    } finally {
      end();
    }
  }
}
