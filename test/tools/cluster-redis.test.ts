import { setImmediate, setTimeout } from "node:timers/promises";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { parseRedisUrl } from "../../lib/config/redis-url.ts";
import { RedisLink } from "../../lib/tasks/queue/redis.ts";
import { certificateAuthority } from "../support/certificates.ts";
import { testCluster } from "../support/cluster.ts";
import { DELTA_COPY, type Lake } from "../support/lake.ts";
import { eventually, temporaryFolder } from "../support/processes.ts";
import { type RedisOptions, TestRedis } from "../support/redis.ts";
import { freePorts } from "../support/servers.ts";

const password = "p@ss/word:with-signs";

/** Waits until a new table gets a lease in this Redis, and its rows are written by a rewriter. */
function worksThrough(lake: Lake, redis: TestRedis): Promise<void> {
  return eventually(async () => {
    const fallbacks = await lake.metric("lakegate_task_fallbacks_total");
    const table = await lake.table(DELTA_COPY, [[[1, "a"]]]);
    expect(await redis.ownerOf(table.name)).toBe(lake.server.address);
    expect(await lake.metric("lakegate_task_fallbacks_total")).toBe(fallbacks);
  });
}

async function tlsPort() {
  const authority = await certificateAuthority(await temporaryFolder());
  const { certFile, keyFile } = await authority.issue("redis", "IP:127.0.0.1");
  const [port] = await freePorts(1);
  const config = [
    `tls-port ${port}`,
    `tls-cert-file ${certFile}`,
    `tls-key-file ${keyFile}`,
    "tls-auth-clients no",
  ];
  return { authority, port, config };
}

test("a connection that fails twice, by its certificate and by being closed, does not end the process", async () => {
  const { port, config } = await tlsPort();
  await testCluster({ config });
  const uncaught = [];
  const note = (error) => uncaught.push(error.code);
  process.on("uncaughtException", note);
  onTestFinished(() => process.off("uncaughtException", note));
  const settings = parseRedisUrl(`rediss://127.0.0.1:${port}`);
  const link = await RedisLink.open(settings, "handshake", { logger: pino({ level: "silent" }) });
  onTestFinished(() => link.close());
  for (let round = 0; round < 200; round++) {
    // As BullMQ makes its connections.
    const copy = link.client.duplicate().on("error", () => {});
    for (let turn = 0; turn < round % 20; turn++) await setImmediate();
    copy.disconnect();
    // Blocks, so that the server's certificate and its alert arrive together.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    await setTimeout(1);
  }
  expect(uncaught).toEqual([]);
});

test("over TLS with a password from the environment; a wrong one stops the start and is not repeated", async () => {
  const { authority, port, config } = await tlsPort();
  const cluster = await testCluster({ password, config });
  const options = {
    redis: `rediss://127.0.0.1:${port}`,
    redisCa: authority.certFile,
    env: { LAKEGATE_REDIS_PASSWORD: password },
  };
  await cluster.rewriter(options);
  await worksThrough(await cluster.coordinator(options), cluster.redis);

  for (const env of [{}, { LAKEGATE_REDIS_PASSWORD: "mistyped" }]) {
    await expect(cluster.coordinator({ ...options, env })).rejects.toThrow(
      /^BAD_REQUEST: Redis refuses the login(?!.*mistyped)/,
    );
  }
  const distrustful = await cluster.coordinator({ ...options, redisCa: undefined });
  expect(await distrustful.metric("lakegate_redis_up")).toBe(0);
});

test("processes start while Redis is away, and join up when it comes", async () => {
  const cluster = await testCluster();
  await cluster.redis.kill();
  const [rewriter, lake] = [await cluster.rewriter(), await cluster.coordinator()];
  const readiness = () =>
    Promise.all(
      [lake.server, rewriter].map(
        async ({ httpAddress }) => (await fetch(`http://${httpAddress}/readyz`)).status,
      ),
    );
  expect(await (await lake.table(DELTA_COPY, [[[1, "a"]]])).rows()).toEqual([[1, "a"]]);
  expect([await readiness(), await lake.metric("lakegate_redis_up")]).toEqual([[200, 503], 0]);
  await cluster.redis.revive();
  await worksThrough(lake, cluster.redis);
  expect([await readiness(), await lake.metric("lakegate_redis_up")]).toEqual([[200, 200], 1]);
  // They also stop while it is away.
  await cluster.redis.kill();
});

test("through Sentinel, work moves to the new primary after a failover", async () => {
  const cluster = await testCluster({ password, config: ["repl-diskless-sync-delay 0"] });
  const start = async (options: RedisOptions) => {
    const redis = await TestRedis.start({ password, ...options });
    onTestFinished(() => redis.stop());
    return redis;
  };
  const primary = `127.0.0.1 ${cluster.redis.port}`;
  const replica = await start({ config: [`replicaof ${primary}`, `masterauth "${password}"`] });
  await eventually(async () =>
    expect(await replica.command("INFO", "replication")).toContain("master_link_status:up"),
  );
  const config = [
    `monitor lake ${primary} 1`,
    `auth-pass lake "${password}"`,
    "down-after-milliseconds lake 1000",
  ];
  const sentinel = await start({
    program: "redis-sentinel",
    config: config.map((line) => `sentinel ${line}`),
  });

  const options = {
    redis: `redis+sentinel://:${encodeURIComponent(password)}@127.0.0.1:${sentinel.port}/lake`,
  };
  await cluster.rewriter(options);
  const lake = await cluster.coordinator(options);
  await worksThrough(lake, cluster.redis);
  await cluster.redis.kill();
  await worksThrough(lake, replica);
});

const SENTINEL_RIGHTS = "&+switch-master +subscribe +sentinel|get-master-addr-by-name +sentinel|sentinels";
const OWN_LOGIN = {
  LAKEGATE_REDIS_SENTINEL_USERNAME: "watcher",
  LAKEGATE_REDIS_SENTINEL_PASSWORD: "watchword",
};

test.each([
  ["the server's ACL user", "for-admins", `user lakegate on >sesame ${SENTINEL_RIGHTS}`, {}],
  ["an ACL user of their own", "for-admins", `user watcher on >watchword ${SENTINEL_RIGHTS}`, OWN_LOGIN],
  ["only that user's password", "sesame", "", {}],
])(
  "through sentinels that have %s; a wrong login stops the start",
  async (_, sentinelPassword, user, env) => {
    const cluster = await testCluster({
      password,
      config: ["user lakegate on >sesame ~* &* +@all -@dangerous"],
    });
    const sentinel = await TestRedis.start({
      program: "redis-sentinel",
      password: sentinelPassword,
      config: [
        user,
        `sentinel monitor lake 127.0.0.1 ${cluster.redis.port} 1`,
        `sentinel auth-pass lake "${password}"`,
      ],
    });
    onTestFinished(() => sentinel.stop());
    const [away] = await freePorts(1);
    const options = {
      redis: `redis+sentinel://lakegate:sesame@127.0.0.1:${sentinel.port},127.0.0.1:${away}/lake`,
      env,
    };
    await cluster.rewriter(options);
    await worksThrough(await cluster.coordinator(options), cluster.redis);
    await eventually(async () => expect(await sentinel.command("CLIENT", "LIST")).toContain(" sub=1 "));

    const mistyped = { ...options, env: { ...env, LAKEGATE_REDIS_SENTINEL_PASSWORD: "mistyped" } };
    await expect(cluster.coordinator(mistyped)).rejects.toThrow(
      /^BAD_REQUEST: Redis refuses the login: WRONGPASS(?!.*mistyped).*from its sentinels/,
    );
  },
);
