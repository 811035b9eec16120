import type { Database, Side } from "../../lib/duckdb/database.ts";
import { columnPaths } from "../../lib/table/schema.ts";
import { laneOf } from "../../lib/tasks/lanes.ts";
import { sideFor } from "../../lib/tasks/side.ts";
import type { TaskInput, TaskKind, TaskOutput, TaskRunner } from "../../lib/tasks/tasks.ts";
import { Turns } from "../../lib/tasks/turns.ts";
import { ArrowConverter } from "./arrow/converter.ts";
import { Caches } from "./caches.ts";
import type { Handlers } from "./handlers.ts";
import { LIFECYCLE_HANDLERS } from "./lifecycle/handlers.ts";
import { explain, isOutOfMemory } from "./sql-errors.ts";
import { changeFeed } from "./tasks/change-feed.ts";
import { check } from "./tasks/check.ts";
import { cover } from "./tasks/cover.ts";
import { liveness, mask } from "./tasks/deletes.ts";
import { describe } from "./tasks/describe.ts";
import { evaluate } from "./tasks/evaluate.ts";
import { inspect } from "./tasks/inspect.ts";
import { locate } from "./tasks/locate.ts";
import { net } from "./tasks/net.ts";
import { scan } from "./tasks/scan.ts";
import { rewrite, write } from "./tasks/write.ts";
import { assertWorkable } from "./workable.ts";
import { type Facilities, Workspace } from "./workspace.ts";
import { WRITER_HANDLERS } from "./writers/handlers.ts";

const HANDLERS: Handlers = {
  ...WRITER_HANDLERS,
  ...LIFECYCLE_HANDLERS,
  changeFeed,
  check,
  cover,
  describe,
  evaluate,
  inspect,
  liveness,
  locate,
  mask,
  net,
  rewrite,
  scan,
  write,
};

/** The tasks that open only what a caller brought. */
const ON_INPUT: ReadonlySet<TaskKind> = new Set(["describe", "cover", "inspect", "write", "decodeEvents"]);

/** The tasks that look at no column. */
const ON_POSITIONS: ReadonlySet<TaskKind> = new Set(["liveness", "mask"]);

/** The tasks that write data files. */
const WRITING: ReadonlySet<TaskKind> = new Set([
  "rewrite",
  "write",
  "changeFeed",
  "reorder",
  "foldChanges",
  "completeChanges",
]);
const WRITING_BYTES_PER_COLUMN = 256 * 1024;

export type RewriterOptions = Pick<Facilities, "storage" | "environment" | "stagingFolder"> & {
  readonly database: Database;
};

/** Runs tasks in this process. */
export class Rewriter implements TaskRunner {
  readonly #database: Database;
  readonly #facilities: Facilities;
  /** Tasks that need much of the memory run one at a time. */
  readonly #heavy = new Turns(1);
  readonly #running = new Set<Promise<unknown>>();

  constructor({ database, ...options }: RewriterOptions) {
    this.#database = database;
    this.#facilities = {
      ...options,
      memoryLimitBytes: database.memoryLimitBytes,
      caches: new Caches(options.environment),
      arrow: new ArrowConverter(),
    };
  }

  async run<Kind extends TaskKind>(
    kind: Kind,
    input: TaskInput<Kind>,
    signal: AbortSignal,
  ): Promise<TaskOutput<Kind>> {
    const side = sideFor(input);
    const attempt = () => this.#attempt(side, kind, input, signal);
    try {
      return await (this.#takesMuchMemory(kind, input) ? this.#heavy.run(signal, attempt) : attempt());
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      // Tasks and their threads share the memory, so it may fit on one thread, without the tasks that ran beside it.
      const others = Promise.allSettled(this.#running);
      return this.#heavy.run(signal, () => others.then(() => this.#database.withOneThread(side, attempt)));
    }
  }

  /** What a query holds of each column cannot spill: two such tasks at once only push each other's pages out. */
  #takesMuchMemory<Kind extends TaskKind>(kind: Kind, input: TaskInput<Kind>): boolean {
    if (!("layout" in input) || !WRITING.has(kind) || laneOf(kind, input) === "quick") return false;
    return (
      columnPaths(input.layout.fields).length * WRITING_BYTES_PER_COLUMN > this.#database.memoryLimitBytes / 4
    );
  }

  #attempt<Kind extends TaskKind>(
    side: Side,
    kind: Kind,
    input: TaskInput<Kind>,
    signal: AbortSignal,
  ): Promise<TaskOutput<Kind>> {
    this.#facilities.caches.dropUnused();
    const running = this.#inSession(side, kind, input, signal).finally(() => this.#running.delete(running));
    this.#running.add(running);
    return running;
  }

  #inSession<Kind extends TaskKind>(
    side: Side,
    kind: Kind,
    input: TaskInput<Kind>,
    signal: AbortSignal,
  ): Promise<TaskOutput<Kind>> {
    return this.#database.sessionOn(
      side,
      async (session) => {
        const workspace = new Workspace(this.#facilities, session, signal);
        try {
          // A scan checks only the columns that it reads.
          if ("layout" in input && !ON_POSITIONS.has(kind) && kind !== "scan")
            assertWorkable(input.layout.fields);
          return await HANDLERS[kind](workspace, input);
        } catch (error) {
          await workspace.removeWritten();
          throw explain(error, workspace, ON_INPUT.has(kind) ? "BAD_FILE" : "TABLE_CORRUPT");
        } finally {
          workspace.release();
        }
      },
      signal,
    );
  }

  close(): Promise<void> {
    return this.#facilities.arrow.close();
  }
}
