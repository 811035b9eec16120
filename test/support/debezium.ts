import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { chown, readFile, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { temporaryFolder } from "./processes.ts";
import { freePorts, whenReady } from "./servers.ts";
import { projectPath } from "./worker.ts";

// PostgreSQL, Debezium and Kafka, each on loopback until the test ends.

const run = promisify(execFile);
const NOBODY = 65_534;

function installed(path: string): string {
  if (existsSync(projectPath(path))) return projectPath(path);
  throw new Error(`${path} is not installed. Run: bash scripts/install-mirror-tools.sh`);
}

const javaArguments = (): string[] => [
  "-Xmx1g",
  "-XX:TieredStopAtLevel=1",
  "-cp",
  `${installed(".tools/kafka-jars")}/*`,
];

function writeProperties(path: string, properties: Record<string, string | number>): Promise<void> {
  return writeFile(
    path,
    Object.entries(properties)
      .map(([name, value]) => `${name}=${value}\n`)
      .join(""),
  );
}

export type Postgres = Awaited<ReturnType<typeof startPostgres>>;

export async function startPostgres() {
  const program = (name: string): string => installed(`.tools/postgresql/bin/${name}`);
  const [folder, [port = 0]] = [await temporaryFolder(), await freePorts(1)];
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) await chown(folder, NOBODY, NOBODY);
  const options = { ...user, cwd: folder, env: {} };
  await run(
    program("initdb"),
    ["-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"],
    options,
  );
  const settings = [
    "listen_addresses=127.0.0.1",
    `port=${port}`,
    "unix_socket_directories=",
    "wal_level=logical",
    "fsync=off",
    "timezone=UTC",
  ];
  const sql = async (text: string): Promise<string> => {
    const target = ["-h", "127.0.0.1", "-p", String(port), "-U", "postgres"];
    return (
      await run(program("psql"), [...target, "-XAtq", "-c", text], { env: { PGCLIENTENCODING: "UTF8" } })
    ).stdout.trim();
  };
  const child = spawn(
    program("postgres"),
    ["-D", folder, ...settings.flatMap((each) => ["-c", each])],
    options,
  );
  const server = await whenReady(child, async () => (await sql("select 1")) === "1");
  onTestFinished(async () => void (await server.stop("SIGQUIT")));
  return { port, sql };
}

/** Runs a connector with each of the settings, and gives each one's file of events once all have taken their snapshot. */
export async function startDebezium(postgres: Postgres, connectors: readonly Record<string, string>[]) {
  const folder = await temporaryFolder();
  await postgres.sql("create publication everything for all tables");
  const outputs = connectors.map((_, index) => join(folder, `${index}.jsonl`));
  for (const [index, output] of outputs.entries()) {
    await writeFile(output, "");
    await writeProperties(`${output}.properties`, {
      name: `c${index}`,
      output,
      "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
      "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
      "database.hostname": "127.0.0.1",
      "database.port": postgres.port,
      "database.user": "postgres",
      "database.dbname": "postgres",
      "plugin.name": "pgoutput",
      "publication.name": "everything",
      "slot.name": `c${index}`,
      "topic.prefix": `c${index}`,
      "skipped.operations": "none",
      ...connectors[index],
    });
  }
  const program = [
    projectPath("test/support/Capture.java"),
    ...outputs.map((output) => `${output}.properties`),
  ];
  const streaming = "select count(*) from pg_stat_replication where state = 'streaming'";
  const server = await whenReady(
    spawn("java", [...javaArguments(), ...program]),
    async () =>
      (await Promise.all(outputs.map((each) => readFile(each)))).every(({ length }) => length > 0) &&
      (await postgres.sql(streaming)) === String(outputs.length),
  );
  onTestFinished(async () => void (await server.stop()));
  return outputs;
}

/** One broker that is its own controller. Gives its address. */
export async function startKafka(): Promise<string> {
  const [folder, [port = 0, controllerPort]] = [await temporaryFolder(), await freePorts(2)];
  const settings = join(folder, "server.properties");
  await writeProperties(settings, {
    "node.id": 1,
    "process.roles": "broker,controller",
    listeners: `PLAINTEXT://127.0.0.1:${port},CONTROLLER://127.0.0.1:${controllerPort}`,
    "advertised.listeners": `PLAINTEXT://127.0.0.1:${port}`,
    "controller.listener.names": "CONTROLLER",
    "controller.quorum.voters": `1@127.0.0.1:${controllerPort}`,
    "log.dirs": join(folder, "logs"),
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
  });
  const clusterId = Buffer.from("a test's cluster").toString("base64url");
  await run("java", [
    ...javaArguments(),
    "kafka.tools.StorageTool",
    "format",
    "-t",
    clusterId,
    "-c",
    settings,
  ]);
  const server = await whenReady(spawn("java", [...javaArguments(), "kafka.Kafka", settings]), async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
    return true;
  });
  onTestFinished(async () => void (await server.stop()));
  return `127.0.0.1:${port}`;
}
