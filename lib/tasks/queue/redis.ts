import { isIP, type Socket } from "node:net";
import { Redis, type RedisOptions } from "ioredis";
import type { RedisAddress } from "../../config/redis-url.ts";
import type { Environment } from "../../environment.ts";
import { LakegateError, messageOf } from "../../errors.ts";
import type { Logger } from "../../telemetry/logger.ts";
import { connectorFor } from "./sentinel-login.ts";

export interface RedisSettings extends RedisAddress {
  readonly sentinelUsername: string | undefined;
  readonly sentinelPassword: string | undefined;
  /** Who signs the server's certificate. Default: the public authorities. */
  readonly ca: Buffer | undefined;
}

type Context = { readonly logger: Logger; readonly environment: Environment };

/** Redis that is silent for this long counts as away, and the connection is made anew. */
const SILENCE_MS = 3_000;
const MAX_RECONNECT_DELAY_MS = 500;
/** A refusal counts for this long, which is longer than any pause between two tries. */
const REFUSAL_MS = 3_000;
const REFUSED_LOGIN = /^(WRONGPASS|NOAUTH)/;

// ioredis hears only a socket's first error, and a second one would end the process. A TLS socket can have two, such
// as a refused certificate and the server's alert. This also reaches the connections that BullMQ and Sentinel make.
Object.defineProperty(Redis.prototype, "stream", {
  configurable: true,
  get(this: { heardStream?: Socket }): Socket | undefined {
    return this.heardStream;
  },
  set(this: { heardStream?: Socket | undefined }, stream: Socket | undefined): void {
    this.heardStream = stream?.on("error", () => {});
  },
});

/** A process's connections to Redis. They come back by themselves after any break. */
export class RedisLink {
  /** Its commands fail at once while Redis is away, and are never sent twice. */
  readonly client: Redis;
  /** The start of every key of this cluster. */
  readonly prefix: string;
  readonly #options: RedisOptions;
  readonly #connections: Redis[] = [];
  readonly #context: Context;
  #refusedMs = Number.NEGATIVE_INFINITY;
  #isClosed = false;

  private constructor(settings: RedisSettings, clusterId: string, context: Context) {
    this.#context = context;
    this.prefix = `lakegate:${clusterId}`;
    // BullMQ makes copies of a connection, and one that is reconnecting would keep a stopped process alive.
    this.#options = optionsFor(settings, (attempt) =>
      this.#isClosed ? null : Math.min(attempt * 50, MAX_RECONNECT_DELAY_MS),
    );
    this.client = this.#connect({
      enableOfflineQueue: false,
      maxRetriesPerRequest: 0,
      autoResendUnfulfilledCommands: false,
      commandTimeout: SILENCE_MS,
      socketTimeout: SILENCE_MS,
    });
  }

  /** Waits for the first attempt to connect. A wrong password is an error; a Redis that is away is not. */
  static async open(settings: RedisSettings, clusterId: string, context: Context): Promise<RedisLink> {
    const { logger } = context;
    const link = new RedisLink(settings, clusterId, context);
    const failure = await new Promise<unknown>((resolve) => {
      link.client.once("ready", resolve).once("error", resolve);
      setTimeout(resolve, SILENCE_MS, new Error("it does not answer")).unref();
    });
    if (failure && REFUSED_LOGIN.test(messageOf(failure))) {
      link.close();
      throw new LakegateError("BAD_REQUEST", `Redis refuses the login: ${messageOf(failure)}`);
    }
    let isDown = false;
    const onError = (error: unknown): void => {
      if (!isDown) logger.warn(`Redis is out of reach: ${messageOf(error)}`);
      isDown = true;
    };
    if (failure) onError(failure);
    link.client.on("error", onError).on("ready", () => {
      if (isDown) logger.info("Redis is back");
      isDown = false;
    });
    return link;
  }

  get isUp(): boolean {
    return this.client.status === "ready";
  }

  /** Whether Redis has just refused a command, as it does without a right, or when it is full. */
  get isRefused(): boolean {
    return this.#context.environment.now() - this.#refusedMs < REFUSAL_MS;
  }

  /** Whether the failure is such a refusal. The first of a run is logged. */
  noteRefusal(error: unknown): boolean {
    if (!(error instanceof Error) || error.name !== "ReplyError") return false;
    const { previousErrors = [] } = error as { previousErrors?: Error[] };
    if (!this.isRefused)
      this.#context.logger.error(`Redis refuses a command: ${messageOf(previousErrors[0] ?? error)}`);
    this.#refusedMs = this.#context.environment.now();
    return true;
  }

  /** A connection of its own, whose commands may block, and wait for Redis to return. */
  patientClient(options: RedisOptions = {}): Redis {
    return this.#connect({ maxRetriesPerRequest: null, ...options });
  }

  close(): void {
    this.#isClosed = true;
    for (const connection of this.#connections) connection.disconnect();
  }

  #connect(options: RedisOptions): Redis {
    const connection = new Redis({ ...this.#options, ...options, replyMapping: "legacy" });
    // An outage is logged once, from the first connection.
    connection.on("error", () => {});
    this.#connections.push(connection);
    return connection;
  }
}

function optionsFor(settings: RedisSettings, backOff: (attempt: number) => number | null): RedisOptions {
  const { hosts, sentinelName, usesTls, ca, database, username, password } = settings;
  const common: RedisOptions = {
    db: database,
    username,
    password,
    connectTimeout: SILENCE_MS,
    disconnectTimeout: 100,
    keepAlive: SILENCE_MS,
    retryStrategy: backOff,
    maintNotifications: "disabled",
    // After a failover, the old primary answers as a replica.
    reconnectOnError: (error) => error.message.startsWith("READONLY"),
  };
  if (sentinelName === undefined) {
    const host = hosts[0]?.host ?? "";
    const tls = { ca, ...(isIP(host) === 0 && { servername: host }) };
    return { ...common, ...hosts[0], ...(usesTls && { tls }) };
  }
  const { sentinelUsername } = settings;
  return {
    ...common,
    Connector: connectorFor(sentinelUsername ? [sentinelUsername] : ["", ...(username ? [username] : [])]),
    name: sentinelName,
    sentinels: [...hosts],
    sentinelPassword: settings.sentinelPassword ?? password,
    sentinelRetryStrategy: backOff,
    sentinelCommandTimeout: SILENCE_MS,
    failoverDetector: true,
    ...(usesTls && { tls: { ca }, sentinelTLS: { ca }, enableTLSForSentinelMode: true }),
  };
}
