import { type Environment, sleep } from "../../environment.ts";
import { messageOf } from "../../errors.ts";
import type { RedisLink } from "./redis.ts";
import { repeat } from "./repeat.ts";

const CHECK_EVERY_MS = 500;
/** Each process has then looked at least once, and had time to act. */
const SPREAD_MS = 4 * CHECK_EVERY_MS;

/** How the processes of a cluster tell each other to empty their caches. One that loses Redis empties its own. */
export class CacheSignal {
  readonly close: () => Promise<void>;
  readonly #link: RedisLink;
  readonly #environment: Environment;
  readonly #key: string;

  constructor(link: RedisLink, environment: Environment, clear: () => Promise<void>) {
    this.#link = link;
    this.#environment = environment;
    this.#key = `${link.prefix}:caches`;
    let seen: string | null | undefined = null;
    this.close = repeat(environment, CHECK_EVERY_MS, async () => {
      const current = link.isUp ? await link.client.get(this.#key).catch(() => undefined) : undefined;
      if (current !== seen) await clear();
      seen = current;
    });
  }

  /** Gives why it could not be sent, if so. */
  async send(): Promise<string | undefined> {
    try {
      await this.#link.client.set(this.#key, this.#environment.uuid());
    } catch (error) {
      return `Redis could not tell them to empty their caches (${messageOf(error)}); erase again, or restart them`;
    }
    await sleep(this.#environment, SPREAD_MS);
    return undefined;
  }
}
