import { type RedisOptions, SentinelConnector } from "ioredis";

type Emit = Parameters<SentinelConnector["connect"]>[0];

const REFUSED_LOGIN = /\b(WRONGPASS|NOAUTH)\b.*/;

/**
 * Signs in to the sentinels as each of `usernames` in turn, until one is taken. Nothing in a URL tells whether they
 * have the server's ACL user or only a password. If they take none, the connection's error says so.
 */
export function connectorFor(usernames: readonly string[]): NonNullable<RedisOptions["Connector"]> {
  class Connector extends SentinelConnector {
    override connect(emit: Emit): ReturnType<SentinelConnector["connect"]> {
      let refusal: string | undefined;
      let refusedRounds = 0;
      this.options.sentinelUsername ??= usernames[0];
      return super.connect((type, error) => {
        if (type === "sentinelError") refusal ??= REFUSED_LOGIN.exec(error.message)?.[0];
        // An error of the connection itself ends a round of all sentinels.
        if (type !== "error" || refusal === undefined) return emit(type, error);
        const next = (usernames.indexOf(this.options.sentinelUsername ?? "") + 1) % usernames.length;
        this.options.sentinelUsername = usernames[next];
        if (++refusedRounds >= usernames.length) emit(type, new Error(`${refusal} (from its sentinels)`));
        refusal = undefined;
      });
    }
  }
  return Connector as NonNullable<RedisOptions["Connector"]>;
}
