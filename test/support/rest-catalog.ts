import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { formatJson, parseJson } from "../../lib/iceberg/metadata/json.ts";
import { dedent, temporaryFolder } from "./iceberg.ts";
import { python } from "./python.ts";
import { projectPath } from "./worker.ts";

// Only the routing is ours. PyIceberg parses each request, checks its requirements and applies its updates.
const HANDLER = `
import json
from pyiceberg import exceptions
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import CommitTableRequest

catalog = SqlCatalog("rest", uri=f"sqlite:///{args['folder']}/catalog.db", warehouse=args["folder"], **args["properties"])
body, name = args["body"], tuple(args["name"])

def loaded(t):
    return '{"metadata-location":%s,"metadata":%s}' % (json.dumps(t.metadata_location), t.metadata.model_dump_json())

def handle():
    if not name:
        catalog.create_namespace(tuple(json.loads(body)["namespace"]))
        return "{}"
    if len(name) == 1:
        r = CreateTableRequest.model_validate({"write-order": None, **json.loads(body)})
        return loaded(catalog.create_table((*name, r.name), r.table_schema, r.location, r.partition_spec,
                                           properties=r.properties))
    if not body:
        return loaded(catalog.load_table(name))
    r = CommitTableRequest.model_validate_json(body)
    return loaded(catalog.commit_table(catalog.load_table(name), r.requirements, r.updates))

try:
    result = [200, handle()]
except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError) as error:
    result = [404, json.dumps({"error": {"message": str(error)}})]
except (exceptions.CommitFailedException, exceptions.TableAlreadyExistsError) as error:
    result = [409, json.dumps({"error": {"message": str(error)}})]
except ValueError as error:
    result = [400, json.dumps({"error": {"message": str(error)}})]
finally:
    catalog.close()
`;

/**
 * A REST catalog on loopback. `intercept(request, handle)` may answer a request in the catalog's place with
 * `[status, text, headers]`, or cut the connection by giving undefined.
 */
export async function startRestCatalog(properties = {}) {
  const folder = await temporaryFolder();
  const catalog = { uri: "", requests: [], intercept: (_request, handle) => handle() };
  const handle = async ({ url, body }) => {
    if (url.startsWith("/v1/config")) return [200, '{"defaults":{},"overrides":{"prefix":"main"}}'];
    const match = /^\/v1\/main\/namespaces(?:\/([^/]+)\/tables(?:\/([^/]+))?)?$/.exec(url);
    if (!match) return [404, "{}"];
    return python.run(HANDLER, { folder, properties, body, name: match.slice(1).filter(Boolean) });
  };
  const server = createServer(async (incoming, response) => {
    const body = await text(incoming);
    const request = {
      url: incoming.url,
      headers: incoming.headers,
      body,
      isCommit: body.includes('"updates"'),
    };
    catalog.requests.push(request);
    const answer = await catalog.intercept(request, () => handle(request));
    if (answer) response.writeHead(answer[0], answer[2]).end(answer[1]);
    else response.destroy();
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  catalog.uri = `http://127.0.0.1:${server.address().port}`;
  return catalog;
}

/** Java's arguments that run one of the classes in scripts/iceberg-kit. */
export function kitCommand(main, properties = {}) {
  const kit = projectPath(".tools/iceberg-kit");
  if (!existsSync(`${kit}/installed`))
    throw new Error("The Iceberg kit is missing. Run npm run install:tools.");
  return [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
    ...Object.entries(properties).map(([key, value]) => `-D${key}=${value}`),
    "-classpath",
    [`${kit}/classes`, `${kit}/jars/*`].join(delimiter),
    `org.apache.iceberg.rest.${main}`,
  ];
}

/** Iceberg's own REST catalog server, on loopback. */
export async function startJavaCatalog(warehouse) {
  const child = spawn("java", [...kitCommand("LoopbackCatalog"), warehouse], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const [uri] = await Promise.race([
    once(createInterface(child.stdout), "line"),
    exited.then(([code]) => Promise.reject(new Error(`the catalog server ended with ${code}`))),
  ]);
  return {
    uri,
    async stop() {
      child.stdin.end();
      await exited;
    },
  };
}

export const restUri = (lake) => `http://${lake.server.httpAddress}/iceberg`;

/** Calls a lake's REST catalog: `rest("POST /namespaces", body)`. Snapshot ids stay exact both ways. */
export function restClient(lake, commonHeaders = {}) {
  return async (line, body, headers = {}) => {
    const [method, path] = line.split(" ");
    const response = await fetch(`${restUri(lake)}/v1${path}`, {
      method,
      headers: { "content-type": "application/json", ...commonHeaders, ...headers },
      body: body === undefined || typeof body === "string" ? body : formatJson(body),
    });
    const answer = await response.text();
    const json = answer ? parseJson(answer, "INTERNAL", line) : {};
    return { status: response.status, tag: response.headers.get("etag"), ...json };
  };
}

/** Runs Python with `catalog` as PyIceberg's client of a REST catalog. */
export function withPyIceberg(uri, code, args = {}) {
  const opening = `from pyiceberg.catalog.rest import RestCatalog\ncatalog = RestCatalog("test", uri=args["uri"])\n`;
  return python.run(opening + dedent(code), { ...args, uri });
}
