import type { Command, Option } from "commander";
import type { EmbeddedOptions } from "../embedded.ts";
import { examples } from "../options.ts";
import { catalogFlags } from "../server/catalogs.ts";
import { consoleUrl, DEFAULT_HTTP } from "../server/console-url.ts";
import {
  addFlags,
  countFlag,
  flag,
  list,
  redisCaFlag,
  stopRequested,
  storageFlags,
  switchFlag,
  telemetryFlags,
} from "../server/flags.ts";
import { registerRewriter } from "./rewriter.ts";

export function registerServe(program: Command): void {
  addFlags(program.command("serve"), {
    "Listening:": [
      flag("--listen <host:port>", "the gRPC address").default("127.0.0.1:50051"),
      flag("--http <host:port>", "the address of the console, the REST catalog, probes and metrics").default(
        DEFAULT_HTTP,
      ),
      countFlag(
        "--stream-idle-seconds <seconds>",
        "end a stream that is not read for so long (default: 120)",
      ),
    ],
    "Tables:": [
      ...storageFlags(),
      countFlag("--max-open-tables <count>", "how many stay in memory (default: 1000)"),
      switchFlag("--upkeep", "compact, expire and vacuum the tables that Lakegate created"),
    ],
    "Outside catalogs:": catalogFlags(),
    "Cluster:": [
      flag("--redis <url>", "share tables with other coordinators, and row work with rewriters"),
      redisCaFlag(),
      flag("--advertise <host:port>", "where other coordinators reach this one (default: --listen)"),
    ],
    "Security:": securityFlags(),
    "Telemetry:": telemetryFlags(),
  })
    .description("run a coordinator, with a rewriter in the same process")
    .addHelpText(
      "after",
      examples(
        "serve",
        "serve --warehouse /data/lake --allow-location /data/legacy",
        "serve --catalog prod=glue://eu-west-1 --allow-location s3://sales",
        "serve --warehouse s3://lake/tables --redis redis://redis --listen 0.0.0.0:50051 --auth-file auth.json",
      ),
    )
    .action(serve);
  registerRewriter(program);
}

function securityFlags(): Option[] {
  return [
    flag("--auth-file <file>", "bearer tokens, and rights by table pattern"),
    flag("--oidc-issuer <url>", "accept this issuer's JWTs"),
    flag("--oidc-audience <name>", "the audience that those JWTs must name"),
    flag("--tls-cert <file>", "serve gRPC and HTTP over TLS with this certificate"),
    flag("--tls-key <file>", "the certificate's key"),
    flag("--tls-client-ca <file>", "demand client certificates that this authority signed"),
    flag("--tls-ca <file>", "who signs other coordinators' certificates"),
    flag("--tls-server-name <name>", "the name in other coordinators' certificates"),
    switchFlag("--allow-unauthenticated", "listen beyond loopback with no authentication"),
    flag(
      "--allow-host <name>",
      "with no authentication, a public name of the HTTP port (repeatable)",
    ).argParser(list),
  ];
}

async function serve(options: EmbeddedOptions, command: Command): Promise<void> {
  // Loaded here, so that the client commands start without DuckDB.
  const { startEmbedded } = await import("../embedded.ts");
  const server = await startEmbedded({
    ...options,
    httpIsDefault: command.getOptionValueSource("http") === "default",
  });
  const stop = stopRequested();
  console.log(
    `Lakegate serves gRPC on ${server.address} and HTTP on ${server.httpAddress}\nThe console is at ${consoleUrl(server.httpAddress, options)}`,
  );
  await stop;
  await server.close();
}
