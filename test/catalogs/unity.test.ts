import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, expect, onTestFinished, test } from "vitest";
import { parseCatalog } from "../../lib/catalog/settings.ts";
import { UnityCatalog } from "../../lib/catalog/unity/catalog.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { deltaRs, writeTogether } from "../stores/support/engines.ts";
import { loseReply } from "../support/committers.ts";
import { DELTA_COPY, ICEBERG_COPY, refusal } from "../support/lake.ts";
import { range } from "../support/lifecycle.ts";
import { startMinio } from "../support/minio.ts";
import { clients } from "./support/engines.ts";
import { lakeWith } from "./support/suite.ts";
import { S3_KEYS, startUnity } from "./support/unity.ts";

const unity = await startUnity();
afterAll(() => unity.stop());
afterEach(() => {
  unity.intercept = undefined;
});
const other = deltaRs({}, clients);

async function enter(table: string, storage_location: string, data_source_format = "DELTA") {
  const [catalog_name, schema_name, name] = table.split(".");
  if (!(await unity.call(`schemas/${catalog_name}.${schema_name}`)))
    await unity.call("schemas", { catalog_name, name: schema_name });
  const type_json = JSON.stringify({ name: "id", type: "long", nullable: true, metadata: {} });
  const columns = [{ name: "id", position: 0, type_name: "LONG", type_text: "bigint", type_json }];
  const entry = { table_type: "EXTERNAL", data_source_format, storage_location, columns };
  await unity.call("tables", { catalog_name, schema_name, name, ...entry });
}

/** An empty table that delta-rs makes. */
async function external(table: string, location: string, options = {}) {
  await clients.run(
    `from deltalake import DeltaTable
DeltaTable.create(args["location"], table("id bigint, v string", []).schema, storage_options=args["options"])`,
    { location, options },
  );
  await enter(table, location.replace(/^\//, "file:///"));
}

function open(query = "", env: Record<string, string> = unity.catalog.env) {
  return new UnityCatalog(parseCatalog(`theirs=${unity.catalog.url}${query}`, env), {
    environment: systemEnvironment,
  });
}

test("delta-rs and Lakegate write an external table in turn and at once, and nothing is lost", async () => {
  const { folder, register } = await lakeWith(unity.catalog);
  await external("main.shared.t", `${folder}/t`);
  await writeTogether(await register(DELTA_COPY, "main.shared.t"), other);
});

test("a table that Lakegate makes is entered with its columns, even if the reply is lost, and dropped without its files", async () => {
  const { lake, folder, create } = await lakeWith(unity.catalog);
  unity.intercept = ({ method, path }, send) =>
    method === "POST" && path.endsWith("/tables") ? loseReply(send) : send();
  const table = await create(DELTA_COPY, "main.made.t", {
    schema:
      "id bigint not null, n int, at timestamp_ntz, more struct<tags: map<string, array<decimal(9,2)>>>",
    partitionBy: ["n"],
    location: `${folder}/a b#c`,
  });
  expect(await unity.call("tables/main.made.t")).toMatchObject({
    table_type: "EXTERNAL",
    storage_location: `file://${folder}/a%20b%23c`,
    columns: [
      { name: "id", type_name: "LONG", type_text: "bigint", nullable: false },
      { name: "n", type_name: "INT", partition_index: 0 },
      { name: "at", type_name: "TIMESTAMP_NTZ" },
      { name: "more", type_name: "STRUCT", type_text: "struct<tags:map<string,array<decimal(9,2)>>>" },
    ],
  });
  await lake.client.tables.dropTable({ table: table.name, fromCatalog: true });
  expect([await unity.call("tables/main.made.t"), existsSync(join(table.location, "_delta_log"))]).toEqual([
    undefined,
    true,
  ]);

  const plain = await create(DELTA_COPY, "a.b", { catalog: "theirs:main.made.plain" });
  await plain.append([[1, "a"]]);
  expect(
    await other.rows({ location: (await unity.call("tables/main.made.plain")).storage_location }),
  ).toEqual([[1, "a"]]);
  for (const [variant, name, reason] of [
    [DELTA_COPY, "main.made.plain", "ALREADY_EXISTS"],
    [DELTA_COPY, "none.made.t", "NAMESPACE_NOT_FOUND"],
    [DELTA_COPY, "made.t", "BAD_REQUEST"],
    [ICEBERG_COPY, "main.made.iceberg", "UNSUPPORTED_FEATURE"],
  ]) {
    const location = `${folder}/refused`;
    expect([(await refusal(create(variant, name, { location }))).reason, existsSync(location)]).toEqual([
      reason,
      false,
    ]);
  }
});

test("a schema is listed in pages, while the server throttles, and registered whole", async () => {
  const { lake, folder, register } = await lakeWith(unity.catalog);
  const names = range(5).map((index) => `t${index}`);
  await unity.call("catalogs", { name: "many" });
  for (const name of names) await external(`many.s.${name}`, `${folder}/${name}`);
  await enter("many.s.csv", `file://${folder}/csv`, "CSV");
  for (const name of ["n1", "n2"]) await unity.call("schemas", { catalog_name: "many", name });
  const paths = [];
  unity.intercept = ({ path }, send) =>
    paths.push(path) === 1 ? [429, "{}"] : send({ path: path.replace("max_results=0", "max_results=2") });
  const list = (location) => lake.client.catalogs.listCatalog({ location });
  expect(await list("theirs")).toMatchObject({ namespaces: ["main", "many"], tables: [] });
  expect(await list("theirs:many")).toMatchObject({
    namespaces: ["many.n1", "many.n2", "many.s"],
    tables: [],
  });
  expect(await list("theirs:many.s")).toMatchObject({ namespaces: [], tables: ["csv", ...names] });
  expect(paths.filter((path) => /tables.*page_token/.test(path)).length).toBeGreaterThanOrEqual(2);
  expect(await lake.client.catalogs.registerNamespace({ location: "theirs:many.s" })).toMatchObject({
    registered: names.map((name) => `many.s.${name}`),
    skipped: [{ table: "many.s.csv", reason: "UNSUPPORTED_FEATURE" }],
  });
  for (const namespace of ["none", "many.none", "many.s.t0"])
    expect((await refusal(list(`theirs:${namespace}`))).reason).toBe("NAMESPACE_NOT_FOUND");
  expect((await refusal(register(DELTA_COPY, "many.s.none"))).reason).toBe("TABLE_NOT_FOUND");
});

test("OAuth gets a token that the server takes, and a token that it refuses is named but not shown", async () => {
  const forms = [];
  unity.intercept = ({ path, body }, send) => {
    if (path !== "/oidc/v1/token") return send();
    forms.push(Object.fromEntries(new URLSearchParams(body)));
    return [200, JSON.stringify({ access_token: unity.token, expires_in: 3600 })];
  };
  const signedIn = open("/api/2.1/unity-catalog/", { LAKEGATE_CATALOG_THEIRS_CREDENTIAL: "me:s3cret" });
  expect(await signedIn.namespaces(undefined)).toContain("main");
  expect(await signedIn.tables("main")).toEqual([]);
  expect(forms).toEqual([
    { grant_type: "client_credentials", client_id: "me", client_secret: "s3cret", scope: "all-apis" },
  ]);

  const expired = `${unity.token.slice(0, -8)}AAAAAAAA`;
  const { message } = await open("", { LAKEGATE_CATALOG_THEIRS_TOKEN: expired })
    .find("main.a.b")
    .catch((error) => error);
  expect(message).toContain("the Unity Catalog theirs answered 401 when asked to load main.a.b");
  expect(message).not.toContain(expired);
});

test("temporary credentials are those of the table's store, if the server has any", async () => {
  await enter("main.keys.s3", "s3://vended/t");
  await enter("main.keys.unknown", "s3://unknown/t");
  await enter("main.keys.local", `file://${unity.managed}-not/t`);
  const variables = {
    AWS_ACCESS_KEY_ID: S3_KEYS.accessKey,
    AWS_SECRET_ACCESS_KEY: S3_KEYS.secretKey,
    AWS_SESSION_TOKEN: S3_KEYS.sessionToken,
  };
  expect((await open().credentials("main.keys.s3")).variables).toEqual(variables);
  for (const name of ["unknown", "local", "none"])
    expect(await open().credentials(`main.keys.${name}`)).toBeUndefined();
  expect(await open("?vended-credentials=false").credentials("main.keys.s3")).toBeUndefined();

  // A managed table's come from another call.
  const managed = { table_type: "MANAGED", properties: { "delta.feature.catalogManaged": "supported" } };
  unity.intercept = async ({ path }, send) => {
    if (path.includes("/delta/v1/")) return send();
    return [200, JSON.stringify({ ...(await unity.call("tables/main.keys.s3")), ...managed })];
  };
  expect((await open().credentials("main.keys.s3")).variables).toEqual(variables);

  const answering = (pattern: RegExp, status: number, reply: object) => {
    unity.intercept = ({ body }, send) => (pattern.test(body) ? [status, JSON.stringify(reply)] : send());
    return open().credentials("main.keys.s3");
  };
  expect((await answering(/READ_WRITE/, 403, {})).variables).toEqual(variables);
  await expect(answering(/READ/, 403, { message: "no SELECT" })).rejects.toThrow(
    /vend credentials for main.keys.s3: no SELECT/,
  );
  // The server gets these from the clouds themselves.
  expect(
    await answering(/READ/, 200, { azure_user_delegation_sas: { sas_token: "sig=1" }, expiration_time: 7 }),
  ).toEqual({
    variables: { AZURE_STORAGE_SAS_TOKEN: "sig=1" },
    expiresAtMs: 7,
  });
  expect((await answering(/READ/, 200, { gcp_oauth_token: { oauth_token: "t" } })).variables).toEqual({
    GOOGLE_OAUTH_ACCESS_TOKEN: "t",
  });
});

test("a server with no keys of its own writes a table in S3 with those that the catalog vends", async () => {
  const minio = await startMinio();
  onTestFinished(() => minio.stop());
  const [location, options] = [`s3://${minio.bucket}/t`, { ...minio.env, AWS_ALLOW_HTTP: "true" }];
  await external("main.cloud.t", location, options);
  // The server's keys are made up, so MinIO's take their place.
  const keys = { access_key_id: options.AWS_ACCESS_KEY_ID, secret_access_key: options.AWS_SECRET_ACCESS_KEY };
  unity.intercept = ({ path }, send) =>
    path.endsWith("/temporary-table-credentials")
      ? [200, JSON.stringify({ aws_temp_credentials: keys })]
      : send();
  const env = {
    ...minio.env,
    ...unity.catalog.env,
    AWS_ACCESS_KEY_ID: "nobody",
    AWS_SECRET_ACCESS_KEY: "opens-nothing",
  };
  const { register } = await lakeWith({ ...unity.catalog, env }, { allowLocation: [location] });
  const table = await register(DELTA_COPY, "main.cloud.t");
  await table.append([[1, "a"]]);
  await table.update("id = 1", { v: "'b'" });
  expect(await deltaRs(options, clients).rows(table)).toEqual([[1, "b"]]);
});
