import { LakegateError } from "../errors.ts";
import { type HostAndPort, parseAddress } from "./address.ts";

export interface RedisAddress {
  /** The server, or the sentinels. */
  readonly hosts: readonly HostAndPort[];
  /** The name under which the sentinels know the primary. */
  readonly sentinelName: string | undefined;
  readonly usesTls: boolean;
  readonly database: number;
  readonly username: string | undefined;
  readonly password: string | undefined;
}

const URL_PARTS = /^redis(s)?(\+sentinel)?:\/\/(?:([^:@/]*)(?::([^/]*))?@)?([^/@?#]+)((?:\/[^/@?#]*)*)$/;
const DEFAULT_PORTS = { server: 6379, sentinel: 26379 };

/** Reads `redis[s]://[user:password@]host[:port][/db]` or `redis[s]+sentinel://host,host/name[/db]`. */
export function parseRedisUrl(url: string): RedisAddress {
  try {
    return parse(url);
  } catch {
    // The text may hold a password, so no part of it is repeated.
    throw new LakegateError(
      "BAD_REQUEST",
      "--redis is neither redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB] nor " +
        "redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT],.../NAME[/DB]; percent-encode the password",
    );
  }
}

function parse(url: string): RedisAddress {
  const [, secure, sentinel, username, password, hostList = "", path = ""] = URL_PARTS.exec(url) ?? [];
  const port = sentinel ? DEFAULT_PORTS.sentinel : DEFAULT_PORTS.server;
  const hosts = hostList
    .split(",")
    .map((host) => parseAddress(/:\d+$/.test(host) ? host : `${host}:${port}`));
  const segments = path.split("/").filter(Boolean);
  const sentinelName = sentinel && segments.shift();
  const [database = "0", ...extra] = segments;
  const hasTarget = sentinel ? sentinelName !== undefined : hosts.length === 1;
  if (!hasTarget || extra.length > 0 || !/^\d{1,5}$/.test(database)) throw new SyntaxError();
  return {
    hosts,
    sentinelName,
    usesTls: secure !== undefined,
    database: Number(database),
    username: username ? decodeURIComponent(username) : undefined,
    password: password ? decodeURIComponent(password) : undefined,
  };
}
