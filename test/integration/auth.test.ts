import { createHash } from "node:crypto";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { DescMethod, DescService } from "@bufbuild/protobuf";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { errorFromStatus } from "../../clients/typescript/index.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { AUTH_FILE_TRUST_MS } from "../../services/coordinator/api/auth/auth-file.ts";
import { bearer, clientOf, reasonOf } from "../support/headers.ts";
import { fragment, Lake, refusal } from "../support/lake.ts";
import { python } from "../support/python.ts";
import { projectPath } from "../support/worker.ts";

const GRANTS = {
  root: { admin: ["*"] },
  read: { read: ["shop.*"] },
  write: { write: ["shop.*"] },
  readAndWrite: { read: ["shop.*"], write: ["shop.*"] },
  admin: { admin: ["shop.*"] },
  neighbour: { admin: ["shopping.*", "other.shop.*"] },
};
type Principal = keyof typeof GRANTS;

const tokenOf = (principal: string) => `secret-token-of-${principal}`;
const entries = Object.entries(GRANTS).map(([principal, grants]) => ({
  principal,
  token: tokenOf(principal),
  ...grants,
}));

let folder: string;
let lake: Lake;
let skippedMs = 0;
const as = (principal: Principal) => clientOf(lake.server, bearer(tokenOf(principal)));
const rows = async (schema: string, values: unknown[][]) =>
  ({ source: { case: "parquet", value: await python.parquetBytes(schema, values) } }) as const;

async function setAuthFile(content: unknown): Promise<void> {
  await writeFile(join(folder, "auth.json"), JSON.stringify(content));
  skippedMs += AUTH_FILE_TRUST_MS;
}

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "lakegate-auth-"));
  await setAuthFile({ tokens: entries });
  const environment = { ...systemEnvironment, now: () => Date.now() + skippedMs };
  lake = await Lake.start({ authFile: join(folder, "auth.json"), logLevel: "silent" }, { environment });
});

afterAll(async () => {
  await lake.stop();
  await rm(folder, { recursive: true });
});

const generated = projectPath("lib/gen/lakegate/v1");
const modules = await Promise.all((await readdir(generated)).map((name) => import(join(generated, name))));
const METHODS: DescMethod[] = modules
  .flatMap(Object.values)
  .filter((each): each is DescService => each?.kind === "service")
  .flatMap(({ methods }) => methods);

const READS =
  "GetNamespace GetTable ListHistory PlanScan Scan ReadChanges GetWriter ListWriters ListConflicts GetVersions " +
  "GetTableHealth GetActivity GetConflict SampleRows ListWork";
const WRITES =
  "Commit CommitStream GetCommitStatus Append Overwrite Delete Update Merge Upload Transact " +
  "OpenWriter Contribute Prepare UploadEpoch CommitPrepared AbortPrepared Optimize OptimizeStream";

function entitled(rpc: string): Principal[] {
  if (["ListTables", "ListNamespaces", "GetCaller"].includes(rpc)) return Object.keys(GRANTS) as Principal[];
  if (["ListCatalogs", "ListCatalog", "RegisterNamespace"].includes(rpc)) return ["root"];
  if (rpc === "Preview") return ["root", "readAndWrite", "admin"];
  if (READS.split(" ").includes(rpc)) return ["root", "read", "readAndWrite", "admin"];
  return WRITES.split(" ").includes(rpc) ? ["root", "write", "readAndWrite", "admin"] : ["root", "admin"];
}

describe("every RPC", () => {
  test("of every generated service is tried", () => {
    expect(METHODS.map(({ name }) => name)).toEqual(
      expect.arrayContaining(["Scan", "CommitStream", "Upload"]),
    );
  });

  test.each(METHODS.map((method) => [method.name, method] as const))("%s", async (name, method) => {
    const table = "shop.missing";
    const request = {
      table,
      ofTable: table,
      namespace: "shop",
      tables: [name === "GetVersions" ? table : { table }],
    };
    const firstPart = method.input.oneofs.find((each) => each.name === "part")?.fields[0].localName;
    const message = firstPart ? { part: { case: firstPart, value: request } } : request;
    const attempt = (headers: Record<string, string>) => reasonOf(lake.server, method, message, headers);
    for (const headers of [{}, bearer("a-token-that-nobody-has"), { authorization: tokenOf("root") }]) {
      expect(await attempt(headers)).toBe("UNAUTHENTICATED");
    }
    const admitted = [];
    for (const principal of Object.keys(GRANTS)) {
      const reason = await attempt(bearer(tokenOf(principal)));
      expect(reason).not.toMatch(/UNAUTHENTICATED|INTERNAL/);
      if (reason !== "PERMISSION_DENIED") admitted.push(principal);
    }
    expect(admitted).toEqual(entitled(name));
  });

  test("a request for several tables needs the right to each, and to read those that its steps take rows from", async () => {
    const { transactions } = as("readAndWrite");
    const rows = { source: { case: "fromTable", value: { table: "zoo.t" } } };
    for (const [call, right] of [
      [transactions.transact({ tables: [{ table: "shop.a" }, { table: "zoo.t" }] }), "write"],
      [
        transactions.transact({
          tables: [{ table: "shop.a", steps: [{ kind: { case: "append", value: { rows } } }] }],
        }),
        "read",
      ],
      [transactions.getVersions({ tables: ["shop.a", "zoo.t"] }), "read"],
    ].map(([call, right]) => [refusal(call), right]))
      expect((await call).metadata).toMatchObject({ right, table: "zoo.t" });
  });

  test("a rename needs the right to the new name too", async () => {
    const rename = as("admin").tables.renameTable({ table: "shop.missing", newName: "other.t" });
    expect((await refusal(rename)).metadata).toMatchObject({ right: "admin", table: "other.t" });
  });
});

describe("every route of the REST catalog", () => {
  const identifier = (name: string) => ({ namespace: ["shop"], name });
  let made = 0;
  /** One body that is well-formed for each of them. */
  const body = () =>
    JSON.stringify({
      namespace: ["shop"],
      name: `made_${made++}`,
      "metadata-location": join(lake.warehouse, "missing/v1.metadata.json"),
      schema: { type: "struct", fields: [] },
      source: identifier("missing"),
      destination: identifier("renamed"),
      requirements: [],
      updates: [],
      "table-changes": [{ identifier: identifier("missing"), requirements: [], updates: [] }],
    });
  const send = (endpoint: string, headers: Record<string, string>) => {
    const [method, template] = endpoint.split(" ");
    const path = template
      .replace("/{prefix}", "")
      .replace("{namespace}", "shop")
      .replace("{table}", "missing");
    return fetch(`http://${lake.server.httpAddress}/iceberg${path}`, {
      method,
      ...(method === "POST"
        ? { body: body(), headers: { ...headers, "content-type": "application/json" } }
        : { headers }),
    });
  };
  const endpoints = async (): Promise<string[]> =>
    (await (await send("GET /v1/config", bearer(tokenOf("root")))).json()).endpoints;

  function entitledTo(endpoint: string): Principal[] {
    if (endpoint === "GET /v1/{prefix}/namespaces") return entitled("ListTables");
    if (/^(GET|HEAD) |\/metrics$/.test(endpoint)) return entitled("GetTable");
    // A commit's reply is the table's metadata.
    if (/^POST .*(\{table\}|commit)$/.test(endpoint)) return ["root", "readAndWrite", "admin"];
    return endpoint.endsWith("/register") ? ["root"] : ["root", "admin"];
  }

  test("refuses a stranger", async () => {
    for (const endpoint of [...(await endpoints()), "GET /v1/config", "GET /v1/unknown"]) {
      for (const headers of [{}, bearer("a-token-that-nobody-has")]) {
        expect((await send(endpoint, headers)).status, endpoint).toBe(401);
      }
    }
  });

  test("admits only those with the right", async () => {
    const listed = await endpoints();
    expect(listed).toContain("POST /v1/{prefix}/namespaces/{namespace}/tables/{table}");
    for (const endpoint of listed) {
      const admitted = [];
      for (const principal of Object.keys(GRANTS)) {
        // One of the routes drops the namespace.
        await send("POST /v1/namespaces", bearer(tokenOf("root")));
        const { status } = await send(endpoint, bearer(tokenOf(principal)));
        expect(String(status), endpoint).not.toMatch(/401|5../);
        if (status !== 403) admitted.push(principal);
      }
      expect(admitted, endpoint).toEqual(entitledTo(endpoint));
    }
  });
});

test("a lone coordinator takes no call that claims to be forwarded", async () => {
  const client = clientOf(lake.server, { "lakegate-cluster": "any" });
  expect((await refusal(client.tables.listTables({}))).reason).toBe("OWNER_UNAVAILABLE");
});

test("choosing a table's folder takes an admin of every table, since the folder may be another's", async () => {
  const { table } = await as("root").tables.createTable({ table: "payroll.salaries", schema: "id bigint" });
  const request = { table: "shop.borrowed", location: table.location };
  for (const call of [
    as("admin").tables.registerTable(request),
    as("admin").tables.createTable({ ...request, location: `${table.location}/inside`, schema: "id bigint" }),
  ].map(refusal)) {
    expect((await call).message).toBe("PERMISSION_DENIED: admin has no admin right on *");
  }
});

test("a listing and its page tokens name only tables that the caller may read", async () => {
  const names = ["other.shop.a", "other.shop.b", "other.z", "shopping.a", "z.z"];
  for (const table of names) await as("root").tables.createTable({ table, schema: "id bigint" });
  const { tables } = as("neighbour");
  const first = await tables.listTables({ pageSize: 2 });
  expect(first).toMatchObject({ tables: [{ name: names[0] }, { name: names[1] }], nextPageToken: names[1] });
  expect(await tables.listTables({ pageSize: 2, pageToken: first.nextPageToken })).toMatchObject({
    tables: [{ name: "shopping.a" }],
    nextPageToken: "",
  });
  expect((await as("write").tables.listTables({})).tables).toEqual([]);
});

test("a commit records who made it, and no token reaches the table or the metrics", async () => {
  const table = "shop.signed";
  await as("admin").tables.createTable({ table, schema: "id bigint" });
  await as("write").statements.append({ table, rows: await rows("id bigint", [[1]]), requestId: "one" });
  const { commits } = await as("read").tables.listHistory({ table });
  expect(commits[0].transactions).toMatchObject([{ principal: "write" }]);

  const files = (await readdir(lake.warehouse, { recursive: true })).filter((name) => name.endsWith(".json"));
  const texts = await Promise.all(files.map((name) => readFile(join(lake.warehouse, name), "utf8")));
  expect(texts.join()).toContain("principal");
  const metrics = await (await fetch(`http://${lake.server.httpAddress}/metrics`)).text();
  expect(texts.join() + metrics).not.toContain("secret-token");
});

describe("a row in an error goes only to a caller who may read it", () => {
  const schema = "id bigint, v string not null";
  const SECRET = 7_311_955_246;
  const shows = (error: Error & { metadata: object }) =>
    JSON.stringify([error.message, error.metadata]).includes(String(SECRET));

  async function filled(table: string) {
    const { table: made } = await as("root").tables.createTable({ table, schema });
    await as("root").statements.append({ table, rows: await rows(schema, [[SECRET, "a"]]) });
    return made;
  }

  test("in a conflict, also on a stream", async () => {
    const table = "shop.conflicted";
    await python.writeParquet(join((await filled(table)).location, "new.parquet"), schema, [[2, "b"]]);
    const request = {
      table,
      readVersion: 0n,
      readSet: { predicates: ["v = 'a'"] },
      fragments: [fragment.add("new.parquet")],
    };
    for (const principal of ["write", "readAndWrite"] as const) {
      const errors = [await refusal(as(principal).commits.commit(request))];
      for await (const { outcome } of as(principal).commits.commitStream([request]))
        errors.push(errorFromStatus(outcome.value));
      const expected = ["CONCURRENT_APPEND", "1", principal === "readAndWrite"];
      expect(errors.map((error) => [error.reason, error.metadata.winningVersion, shows(error)])).toEqual([
        expected,
        expected,
      ]);
    }
    expect((await as("read").commits.listConflicts({ table })).conflicts.at(-1).row).toContain(
      String(SECRET),
    );
  });

  test.each([
    ["CONSTRAINT_VIOLATED", { v: "NULL" }],
    ["BAD_EXPRESSION", { id: "id * id * id" }],
  ])("in %s", async (reason, set) => {
    const table = `shop.${reason}`;
    await filled(table);
    for (const principal of ["write", "readAndWrite"] as const) {
      const error = await refusal(as(principal).statements.update({ table, where: "true", set }));
      expect([error.reason, shows(error)]).toEqual([reason, principal === "readAndWrite"]);
    }
  });
});

test("each message of a stream is checked by itself, against the auth file of that moment", async () => {
  const reasons: string[] = [];
  let answered = () => {};
  const answer = () => new Promise<void>((resolve) => (answered = resolve));
  async function* requests() {
    for (const table of ["payroll.salaries", "shop.missing", "shop.missing"]) {
      if (reasons.length === 2)
        await setAuthFile({ tokens: entries.filter(({ principal }) => principal !== "write") });
      const reply = answer();
      yield { table };
      await reply;
    }
  }
  for await (const { outcome } of as("write").commits.commitStream(requests())) {
    reasons.push(errorFromStatus(outcome.value).reason);
    answered();
  }
  expect(reasons).toEqual(["PERMISSION_DENIED", "TABLE_NOT_FOUND", "UNAUTHENTICATED"]);
});

test("a token may be listed by its digest, and a file that turns bad changes nothing", async () => {
  const tokenSha256 = createHash("sha256").update(tokenOf("root")).digest("hex");
  await setAuthFile({ tokens: [{ principal: "root", tokenSha256, admin: ["*"] }] });
  for (let round = 0; round < 2; round++) {
    expect((await as("root").tables.listTables({ namespace: "none" })).tables).toEqual([]);
    expect((await refusal(as("read").tables.listTables({}))).reason).toBe("UNAUTHENTICATED");
    await setAuthFile({ tokens: "all" });
  }
});
