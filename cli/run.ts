import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Session } from "../lib/duckdb/database.ts";
import { makeScratchFolder } from "../lib/scratch.ts";
import { reportFailure } from "./failure.ts";
import { Progress } from "./output/progress.ts";
import { printable } from "./output/terminal.ts";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** One run of a command: its signal, its temporary files and what it says beside its result. */
export class Run {
  /** Aborted by the first Ctrl-C. A second one ends the process at once. */
  readonly signal: AbortSignal;
  readonly progress = new Progress(process.stderr);
  readonly notes = new Set<string>();
  #folder: Promise<string> | undefined;
  #paths = 0;

  private constructor(signal: AbortSignal) {
    this.signal = signal;
  }

  /** Does `work`, reports its failure in the exit code, and leaves no temporary file. */
  static async start(options: { json?: boolean }, work: (run: Run) => Promise<void>): Promise<void> {
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    const run = new Run(controller.signal);
    for (const name of SIGNALS) process.once(name, abort);
    try {
      await work(run).finally(() => run.progress.stop());
      run.#tellNotes(options.json);
    } catch (error) {
      // For a script, the error is all that standard error holds.
      if (!options.json) run.#tellNotes(false);
      process.exitCode = reportFailure(error, options);
    } finally {
      await run.#folder?.then(
        (folder) => rm(folder, { recursive: true, force: true }),
        () => {},
      );
      for (const name of SIGNALS) process.off(name, abort);
    }
  }

  /** Something that was decided for the user, who should know. It is told once, at the end. */
  note(text: string): void {
    this.notes.add(text);
  }

  async scratchPath(suffix = ""): Promise<string> {
    return join(await this.#scratch(), `${this.#paths++}${suffix}`);
  }

  /** DuckDB is slow to load, so only the commands that come here pay for it. It opens only scratch paths. */
  async withDuckDB<Result>(work: (session: Session) => Promise<Result>, alsoOpens: string[] = []) {
    const { Database } = await import("../lib/duckdb/database.ts");
    const scratch = await this.#scratch();
    const allowedFolders = [scratch, ...alsoOpens];
    // One thread keeps rows in order, so the same text gives the same bytes and a request id can be reused.
    const database = await Database.open({ allowedFolders, scratchParent: scratch, threads: 1 });
    try {
      return await database.session(work, this.signal);
    } finally {
      await database.close();
    }
  }

  #tellNotes(asJson: boolean | undefined): void {
    if (asJson && this.notes.size > 0) console.error(JSON.stringify({ notes: [...this.notes] }));
    else for (const note of this.notes) console.error(`note: ${printable(note)}`);
  }

  #scratch(): Promise<string> {
    this.#folder ??= makeScratchFolder(tmpdir(), "cli");
    return this.#folder;
  }
}
