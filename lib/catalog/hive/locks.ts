import { hostname } from "node:os";
import { type Environment, sleep } from "../../environment.ts";
import { LakegateError } from "../../errors.ts";
import type { TableName } from "../metastore.ts";
import { type HiveClient, unless } from "./client.ts";
import { fieldsOf, int, intOf, itemsOf, struct, structs, text, textOf, type Value } from "./thrift.ts";

const [EXCLUSIVE, TABLE_LEVEL, NO_OPERATION] = [3, 2, 5];
const [ACQUIRED, WAITING] = [1, 2];
const POLL_MS = { least: 20, most: 1_000 };
/** Another engine holds it for the moment of its commit, or died with it. */
const MAX_WAIT_MS = 60_000;
/** A lock that may have been left is looked for again after these waits. The metastore drops it in the end. */
const CLEANUP_DELAYS_MS = [0, 1_000, 5_000, 30_000, 120_000];

/** The exclusive lock that Iceberg's Hive catalog takes on a table while it commits. */
export class TableLocks {
  readonly #client: HiveClient;
  readonly #environment: Environment;
  readonly #timers = new Set<() => void>();

  constructor(client: HiveClient, environment: Environment) {
    this.#client = client;
    this.#environment = environment;
  }

  /** Gives what releases it, which never fails. */
  async take(name: TableName): Promise<() => Promise<void>> {
    const action = `lock ${name.namespace}.${name.table}`;
    // If the answer is lost, this is all that the lock can be found by.
    const agent = `lakegate-${this.#environment.uuid()}`;
    const [database, table] = [text(name.namespace.toLowerCase()), text(name.table.toLowerCase())];
    let id: Value | undefined;
    const unlock = async (): Promise<void> => {
      const shown = id
        ? undefined
        : await this.#client.call("show_locks", { 1: struct({ 1: database, 2: table }) }, action);
      const found =
        id ??
        itemsOf(fieldsOf(shown)[1])
          .map(fieldsOf)
          .find((lock) => textOf(lock[13]) === agent)?.[1];
      // The request may still be on its way.
      if (!found) throw new Error("there is no such lock yet");
      await this.#client
        .call("unlock", { 1: struct({ 1: found }) }, `un${action}`)
        .catch(unless("NoSuchLock"));
    };
    const release = (): Promise<void> => this.#keepTrying(unlock, 0);
    try {
      const components = structs([
        { 1: int(EXCLUSIVE), 2: int(TABLE_LEVEL), 3: database, 4: table, 6: int(NO_OPERATION) },
      ]);
      const request = struct({
        1: components,
        3: text(this.#client.user),
        4: text(hostname()),
        5: text(agent),
      });
      let state = fieldsOf(await this.#client.call("lock", { 1: request }, action));
      id = state[1];
      const deadlineMs = this.#environment.now() + MAX_WAIT_MS;
      for (
        let pollMs = POLL_MS.least;
        intOf(state[2]) === WAITING && this.#environment.now() < deadlineMs;
        pollMs = Math.min(pollMs * 1.5, POLL_MS.most)
      ) {
        await sleep(this.#environment, pollMs);
        state = fieldsOf(await this.#client.call("check_lock", { 1: struct({ 1: id }) }, action));
      }
      if (intOf(state[2]) === ACQUIRED) return release;
      throw new LakegateError(
        "STORAGE_UNAVAILABLE",
        `${this.#client.label} would not ${action}: another engine holds its lock`,
      );
    } catch (error) {
      await release();
      throw error;
    }
  }

  close(): void {
    for (const cancel of this.#timers) cancel();
  }

  /** Waits only for the first try. */
  #keepTrying(unlock: () => Promise<void>, tries: number): Promise<void> {
    return unlock().catch(() => {
      const delayMs = CLEANUP_DELAYS_MS[tries];
      if (delayMs === undefined) return;
      const cancel = this.#environment.after(delayMs, () => {
        this.#timers.delete(cancel);
        void this.#keepTrying(unlock, tries + 1);
      });
      this.#timers.add(cancel);
    });
  }
}
