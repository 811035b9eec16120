import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { freePorts, type Server, startServer } from "./servers.ts";

export interface RedisOptions {
  readonly password?: string;
  /** More lines of its configuration file. */
  readonly config?: readonly string[];
  readonly program?: "redis-server" | "redis-sentinel";
}

/** A real Redis on loopback that keeps nothing on disk. */
export class TestRedis {
  readonly port: number;
  readonly url: string;
  readonly #folder: string;
  readonly #options: RedisOptions;
  #server: Server | undefined;

  private constructor(port: number, folder: string, options: RedisOptions) {
    this.port = port;
    this.url = `redis://127.0.0.1:${port}`;
    this.#folder = folder;
    this.#options = options;
  }

  static async start(options: RedisOptions = {}): Promise<TestRedis> {
    const [port] = await freePorts(1);
    const redis = new TestRedis(port, await mkdtemp(join(tmpdir(), "lakegate-redis-")), options);
    await redis.revive();
    return redis;
  }

  async command(name: string, ...args: (string | number)[]) {
    const { password } = this.#options;
    const client = new Redis({ host: "127.0.0.1", port: this.port, password, retryStrategy: () => null });
    client.on("error", () => {});
    return client.call(name, args).finally(() => client.disconnect());
  }

  /** The address in a table's lease. */
  async ownerOf(table: string): Promise<string | null> {
    const [key] = await this.command("KEYS", `lakegate:*:lease:${table}`);
    return key ? this.command("GET", key) : null;
  }

  async kill(): Promise<void> {
    await this.#server?.stop();
  }

  /** Starts it on the same port, empty. */
  async revive(): Promise<void> {
    const { password, config = [], program = "redis-server" } = this.#options;
    const file = join(this.#folder, "redis.conf");
    const lines = [`port ${this.port}`, "bind 127.0.0.1", `dir ${this.#folder}`, ...config];
    if (program === "redis-server") lines.push('save ""');
    if (password) lines.push(`requirepass "${password}"`);
    await writeFile(file, lines.join("\n"));
    this.#server = await startServer(program, [file], async () => (await this.command("PING")) === "PONG");
  }

  async stop(): Promise<void> {
    await this.kill();
    await rm(this.#folder, { recursive: true, force: true });
  }
}
