import type { RedisLink } from "../../../../lib/tasks/queue/redis.ts";

/** A dead owner's tables are free after this long. */
const LEASE_MS = 6_000;
const KEYS_PER_SCAN = 2_000;

/** Takes each lease that is free, extends each that is ours, and gives the holders. */
const ACQUIRE = `
local holders = {}
for index, key in ipairs(KEYS) do
  holders[index] = redis.call("GET", key) or ARGV[1]
  if holders[index] == ARGV[1] then redis.call("SET", key, ARGV[1], "PX", ARGV[2]) end
end
return holders`;

const RELEASE = `
for _, key in ipairs(KEYS) do
  if redis.call("GET", key) == ARGV[1] then redis.call("DEL", key) end
end`;

/** Who should order each table's commits, by address. Every call fails quickly when Redis is away. */
export interface LeaseStore {
  acquire(tables: readonly string[], address: string): Promise<string[]>;
  holder(table: string): Promise<string | undefined>;
  /** Those who hold any lease. */
  holders(): Promise<string[]>;
  release(tables: readonly string[], address: string): Promise<void>;
}

export function redisLeases({ client, prefix }: RedisLink): LeaseStore {
  const keyOf = (table: string): string => `${prefix}:lease:${table}`;
  const run = (script: string, tables: readonly string[], address: string): Promise<unknown> =>
    client.call("EVAL", [script, tables.length, ...tables.map(keyOf), address, LEASE_MS]);
  return {
    acquire: (tables, address) => run(ACQUIRE, tables, address) as Promise<string[]>,
    holder: async (table) => (await client.get(keyOf(table))) ?? undefined,
    async holders() {
      const holders = new Set<string | null>();
      for await (const keys of client.scanStream({ match: keyOf("*"), count: KEYS_PER_SCAN }))
        if (keys.length > 0) for (const holder of await client.mget(keys)) holders.add(holder);
      return [...holders].filter((holder) => holder !== null);
    },
    release: async (tables, address) => void (await run(RELEASE, tables, address)),
  };
}
