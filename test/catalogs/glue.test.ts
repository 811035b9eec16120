import { spawn } from "node:child_process";
import { inspect } from "node:util";
import { afterAll, describe, expect, test } from "vitest";
import { Glue } from "../../lib/catalog/glue.ts";
import { MetastoreCatalog } from "../../lib/catalog/metastore.ts";
import { parseCatalog } from "../../lib/catalog/settings.ts";
import { deltaRs, writeTogether } from "../stores/support/engines.ts";
import { testCommitter } from "../support/committer-contract.ts";
import { type Passing, type Reply, startFront } from "../support/front.ts";
import { TestTable } from "../support/iceberg.ts";
import { DELTA_COPY, ICEBERG_COPY, refusal } from "../support/lake.ts";
import { alter } from "../support/lifecycle.ts";
import { answers, freePorts, whenReady } from "../support/servers.ts";
import { projectPath } from "../support/worker.ts";
import { clients } from "./support/engines.ts";
import { lakeWith, testIcebergCatalog, testMetastore } from "./support/suite.ts";

const [port] = await freePorts(1);
const target = `http://127.0.0.1:${port}`;
const moto = await whenReady(
  spawn(projectPath(".tools/catalogs/python/bin/moto_server"), ["-H", "127.0.0.1", "-p", String(port)], {
    env: {},
  }),
  () => answers(`${target}/moto-api/`),
);

const json = (status: number, body: object): Reply => ({ status, body: JSON.stringify(body) });
const failure = (type: string, message = "no"): Reply => json(400, { __type: type, message });
const callOf = ({ headers }: Passing) => String(headers["x-amz-target"]).replace("AWSGlue.", "");
/** By table. moto takes an update whatever version it names, and gives all names on one page. */
const versions = new Map<string, number>();
let inTurn = Promise.resolve();
let fault: { call: string; rule(send: () => Promise<Reply>): Promise<Reply> } | undefined;
const updates = [];

async function likeGlue(passing: Passing): Promise<Reply> {
  const [call, request] = [callOf(passing), JSON.parse(String(passing.body))];
  const key = `${request.DatabaseName}.${request.Name ?? request.TableInput?.Name}`;
  const version = versions.get(key) ?? 0;
  if (call === "UpdateTable") {
    updates.push(request);
    if (request.VersionId !== String(version)) return failure("ConcurrentModificationException");
    versions.set(key, version + 1);
  }
  const reply = await passing.forward();
  if (reply.status !== 200) return reply;
  const body = JSON.parse(String(reply.body) || "{}");
  if (call === "GetTable") body.Table.VersionId = String(version);
  const start = Number(request.NextToken ?? 0);
  for (const list of ["TableList", "DatabaseList"].filter((each) => body[each])) {
    body.NextToken = body[list].length > start + 2 ? String(start + 2) : undefined;
    body[list] = body[list].slice(start, start + 2);
  }
  return json(200, body);
}

const front = await startFront(target, (passing) => {
  const send = () => {
    const reply = inTurn.then(() => likeGlue(passing));
    inTurn = reply.then(() => {});
    return reply;
  };
  const rule = fault?.call === callOf(passing) ? fault.rule : undefined;
  if (rule) fault = undefined;
  return rule ? rule(send) : send();
});
afterAll(async () => {
  front.stop();
  await moto.stop();
});

const env = {
  AWS_ENDPOINT_URL: front.url,
  AWS_ACCESS_KEY_ID: "test",
  AWS_SECRET_ACCESS_KEY: "s3cret-key",
  AWS_SESSION_TOKEN: "s3cret-token",
  AWS_EC2_METADATA_DISABLED: "true",
};
const catalog = {
  url: "glue://eu-west-1",
  env,
  properties: {
    type: "glue",
    "glue.endpoint": front.url,
    "glue.region": "eu-west-1",
    "glue.access-key-id": "test",
    "glue.secret-access-key": "test",
  },
};
const boto = (code: string, args = {}) =>
  clients.run(
    `import boto3
glue = boto3.client("glue", "eu-west-1", endpoint_url="${front.url}", aws_access_key_id="a", aws_secret_access_key="a")
${code}`,
    args,
  );

describe("as a committer", () => {
  const openCatalog = (parts) =>
    new MetastoreCatalog(new Glue(parseCatalog(`g=${catalog.url}`, {}), { ...parts, env }), parts);
  const open = async () => {
    const table = await TestTable.create({ openCatalog });
    return {
      table,
      reopen: () => table.reopen(),
      failNextCommit(rule) {
        fault = { call: "UpdateTable", rule };
      },
      throttle() {
        fault = { call: "UpdateTable", rule: async () => failure("ThrottlingException") };
        return () => fault === undefined;
      },
    };
  };
  testCommitter(open, /could not reach the Glue catalog/, { isThrottled: true });
});

describe("as a catalog", () => {
  testIcebergCatalog(catalog);
  testMetastore(catalog);
});

test("a commit keeps what others have put in the entry, even meanwhile, and brings its columns up to date", async () => {
  const { create } = await lakeWith(catalog);
  const table = await create(ICEBERG_COPY, "kept.t");
  const describeIt = `
entry = glue.get_table(DatabaseName="kept", Name="t")["Table"]
entry["StorageDescriptor"]["Columns"][0]["Comment"] = "the key"
given = {key: entry[key] for key in ["Name", "TableType", "StorageDescriptor"]}
given.update(Description="orders", Parameters={**entry["Parameters"], "owner": "sales"})
glue.update_table(DatabaseName="kept", TableInput=given, VersionId=entry["VersionId"])`;
  fault = { call: "UpdateTable", rule: (send) => boto(describeIt).then(send) };
  await alter(table, [{ addColumn: { definition: "tags array<decimal(9,2)>" } }]);
  expect(updates.at(-1).SkipArchive).toBe(true);
  const entry = await boto(`
entry = glue.get_table(DatabaseName="kept", Name="t")["Table"]
result = {key: entry[key] for key in ["Description", "Parameters", "StorageDescriptor"]}`);
  expect(entry).toMatchObject({
    Description: "orders",
    Parameters: { owner: "sales", metadata_location: (await table.describe()).metadataLocation },
    StorageDescriptor: {
      Columns: [
        { Name: "id", Type: "bigint", Comment: "the key" },
        { Name: "v" },
        { Name: "tags", Type: "array<decimal(9,2)>", Parameters: { "iceberg.field.id": "3" } },
      ],
    },
  });
});

test("a Delta table is found by its name, as Spark or Athena entered it, and delta-rs writes it too", async () => {
  const { lake, register, create } = await lakeWith(catalog);
  const made = await create(DELTA_COPY, "deltas.made");
  const entries = {
    spark: {
      Parameters: { "spark.sql.sources.provider": "DELTA" },
      StorageDescriptor: {
        Location: "file:/x-__PLACEHOLDER__",
        SerdeInfo: { Parameters: { path: `file:${made.location}` } },
      },
    },
    athena: { Parameters: { table_type: "delta" }, StorageDescriptor: { Location: `${made.location}/` } },
    csv: { Parameters: { classification: "csv" }, StorageDescriptor: { Location: made.location } },
  };
  await boto(
    `for name, entry in args.items(): glue.create_table(DatabaseName="deltas", TableInput={"Name": name, **entry})`,
    entries,
  );
  await lake.client.tables.dropTable({ table: made.name });
  for (const name of ["deltas.athena", "deltas.made"])
    expect((await register(DELTA_COPY, name)).location).toBe(made.location);
  expect((await refusal(register(DELTA_COPY, "deltas.csv"))).message).toMatch(
    /UNSUPPORTED_FEATURE: deltas.csv .* neither/,
  );
  await writeTogether(await register(DELTA_COPY, "deltas.spark"), deltaRs({}, clients));
});

test.each([
  ["UpdateTable", "AccessDeniedException", "not authorized to perform: glue:UpdateTable"],
  ["GetTable", "ExpiredTokenException", "The security token included in the request is expired"],
  ["GetTable", "InvalidSignatureException", "should have been x-amz-security-token:s3cret-token"],
])("a refusal of %s with %s names Glue and the cause, and no secret", async (call, type, message) => {
  const { create } = await lakeWith(catalog);
  const table = await create(ICEBERG_COPY, `refused.${type.toLowerCase()}`);
  const rule = async () => {
    fault = { call, rule };
    return failure(type, message);
  };
  fault = { call, rule };
  const error = await refusal(table.append([[1, "a"]]));
  fault = undefined;
  expect(error.message).toMatch(
    new RegExp(`^STORAGE_UNAVAILABLE: the Glue catalog theirs answered ${type}.*${message.slice(0, 20)}`),
  );
  expect(inspect(error)).not.toContain("s3cret");
  await table.append([[2, "b"]]);
  expect(await table.rows()).toEqual([[2, "b"]]);
});

test("a wrong address is named", async () => {
  const [closed] = await freePorts(1);
  const { register } = await lakeWith({
    ...catalog,
    env: { ...env, AWS_ENDPOINT_URL: `http://127.0.0.1:${closed}` },
  });
  expect((await refusal(register(ICEBERG_COPY, "a.b"))).message).toMatch(
    /could not reach the Glue catalog theirs .*ECONNREFUSED/,
  );
});
