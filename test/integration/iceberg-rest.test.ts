import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, fails, losesReply, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, refusal } from "../support/lake.ts";
import { restClient, restUri, withPyIceberg } from "../support/rest-catalog.ts";

const SCHEMA = { type: "struct", fields: [{ id: 1, name: "id", type: "long", required: false }] };
const faults = new Faults();
let lake: Lake;
let rest: ReturnType<typeof restClient>;

beforeAll(async () => {
  lake = await Lake.start({ logLevel: "silent" }, faults.seams);
  rest = restClient(lake);
  await rest("POST /namespaces", { namespace: ["db"] });
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const pathOf = (name) => `/namespaces/${name.split(".")[0]}/tables/${name.split(".")[1]}`;
const create = (name, more = {}, headers = {}) =>
  rest("POST /namespaces/db/tables", { name, schema: SCHEMA, ...more }, headers);
const commit = (name, ...updates) => rest(`POST ${pathOf(name)}`, { requirements: [], updates });
const setting = (updates) => ({ action: "set-properties", updates });
const identifier = (name) => ({ namespace: ["db"], name });
const renaming = (from, to) => ({ source: identifier(from), destination: identifier(to) });
const rename = (from, to) => rest("POST /tables/rename", renaming(from, to));
const outcome = ({ status, error }) => `${status} ${error?.type ?? ""}`.trim();
const statuses = async (...names) =>
  Promise.all(names.map(async (name) => (await rest(`HEAD ${pathOf(name)}`)).status));

/** The commit that ends a staged creation. */
const finishing = ({ "table-uuid": uuid, location }) => ({
  requirements: [{ type: "assert-create" }],
  updates: [
    { action: "assign-uuid", uuid },
    { action: "add-schema", schema: SCHEMA },
    { action: "set-current-schema", "schema-id": -1 },
    { action: "set-location", location },
  ],
});

/** A commit that adds a snapshot with the files of the current one, unless `more` says otherwise. */
async function snapshotting(name, more = {}) {
  const parent = (await rest(`GET ${pathOf(name)}`)).metadata.snapshots.at(-1);
  const id = 2n ** 62n + BigInt(parent["sequence-number"]);
  const snapshot = {
    ...parent,
    "snapshot-id": id,
    "parent-snapshot-id": parent["snapshot-id"],
    "sequence-number": parent["sequence-number"] + 1,
    summary: { operation: "append" },
    ...more,
  };
  return {
    requirements: [{ type: "assert-ref-snapshot-id", ref: "main", "snapshot-id": parent["snapshot-id"] }],
    updates: [
      { action: "add-snapshot", snapshot },
      { action: "set-snapshot-ref", "ref-name": "main", type: "branch", "snapshot-id": id },
    ],
  };
}

describe("namespaces", () => {
  test("they nest, keep their properties, and come in pages", async () => {
    for (const name of "cab")
      await rest("POST /namespaces", { namespace: ["top", name], properties: { name } });
    const first = await rest("GET /namespaces?parent=top&pageToken=&pageSize=2");
    const second = await rest(`GET /namespaces?parent=top&pageToken=${first["next-page-token"]}&pageSize=2`);
    expect([first.namespaces, second.namespaces, second["next-page-token"]]).toEqual([
      [
        ["top", "a"],
        ["top", "b"],
      ],
      [["top", "c"]],
      null,
    ]);
    const changes = await Promise.all(
      [{ updates: { x: "1" } }, { removals: ["name", "nope"] }].map((body) =>
        rest("POST /namespaces/top%1Fa/properties", body),
      ),
    );
    expect(changes).toMatchObject([{ updated: ["x"] }, { removed: ["name"], missing: ["nope"] }]);
    expect((await rest("GET /namespaces/top%1Fa")).properties).toEqual({ x: "1" });
    expect(outcome(await rest("DELETE /namespaces/top"))).toBe("409 NamespaceNotEmptyException");
    expect(outcome(await rest("DELETE /namespaces/top%1Fa"))).toBe("204");
    expect(outcome(await rest("GET /namespaces/top%1Fa"))).toBe("404 NoSuchNamespaceException");
  });

  test("one that gRPC made is listed, with only its Iceberg tables", async () => {
    const [iceberg, delta] = [await lake.table(ICEBERG_COPY), await lake.table(DELTA_COPY)];
    expect((await rest("GET /namespaces")).namespaces).toContainEqual(["test"]);
    const { identifiers } = await rest("GET /namespaces/test/tables");
    expect(identifiers.map(({ name }) => `test.${name}`)).toEqual([iceberg.name]);
    for (const method of ["GET", "DELETE"]) {
      expect(outcome(await rest(`${method} ${pathOf(delta.name)}`))).toBe("404 NoSuchTableException");
    }
    expect(await delta.version()).toBe(0n);
  });
});

describe("tables", () => {
  test("a table is loaded by its tag, and purged with its folder", async () => {
    const { tag, metadata } = await create("short");
    expect((await rest("GET /namespaces/db/tables/short", undefined, { "if-none-match": tag })).status).toBe(
      304,
    );
    await commit("db.short", setting({ a: "b" }));
    expect((await rest("GET /namespaces/db/tables/short", undefined, { "if-none-match": tag })).status).toBe(
      200,
    );
    expect(
      outcome(await rest("POST /namespaces/db/tables/short/metrics", { "report-type": "scan-report" })),
    ).toBe("204");
    expect(outcome(await rest("DELETE /namespaces/db/tables/short?purgeRequested=True"))).toBe("204");
    expect(existsSync(metadata.location)).toBe(false);
  });

  test("of two staged tables one gets the name, and its resent commit is no conflict", async () => {
    const [first, second] = await Promise.all([1, 2].map(() => create("staged", { "stage-create": true })));
    expect(first.metadata.location).not.toBe(second.metadata.location);
    expect(await statuses("db.staged")).toEqual([404]);
    const finish = async ({ metadata }) =>
      outcome(await rest("POST /namespaces/db/tables/staged", finishing(metadata)));
    faults.on((method, location) => method === "create" && location.includes("/db.staged/"), fails, 3);
    expect(await finish(second)).toBe("500 CommitStateUnknownException");
    expect([await finish(second), await finish(second), await finish(first)]).toEqual([
      "200",
      "200",
      "409 CommitFailedException",
    ]);
    await rest("DELETE /namespaces/db/tables/staged?purgeRequested=true");
    expect(existsSync(second.metadata.location)).toBe(false);
  });

  test("only the current metadata file is registered, and its folder is never purged", async () => {
    const old = await create("origin");
    const current = await commit("db.origin", setting({ a: "b" }));
    const register = ({ "metadata-location": file }) =>
      rest("POST /namespaces/db/register", { name: "again", "metadata-location": file });
    expect((await register(old)).error.message).toMatch(/has been followed by/);
    expect((await register(current)).metadata).toEqual(current.metadata);
    expect(outcome(await rest("DELETE /namespaces/db/tables/again?purgeRequested=true"))).toBe(
      "400 BadRequestException",
    );
  });

  test.each([
    ["POST /namespaces/db/tables", { name: "a.b", schema: SCHEMA }, 400, /holds a dot/],
    [
      "POST /namespaces/db/tables",
      { name: "t", schema: SCHEMA, properties: { "lakegate.2pc": "{}" } },
      400,
      /lakegate.2pc/,
    ],
    [
      "POST /namespaces/db/tables",
      { name: "t", schema: SCHEMA, location: join(tmpdir(), "lakegate-elsewhere") },
      403,
      /LOCATION_NOT_ALLOWED/,
    ],
    ["POST /namespaces/none/tables", { name: "t", schema: SCHEMA }, 404, /Namespace does not exist/],
    ["POST /namespaces/db/tables", "{", 400, /is not JSON/],
    ["POST /namespaces/db/properties", { updates: { a: "b" }, removals: ["a"] }, 422, /both set and removed/],
    ["GET /namespaces?pageToken=&pageSize=0", undefined, 400, /pageSize/],
    ["POST /transactions/commit", {}, 400, /table-changes/],
    ["POST /views/rename", {}, 406, /does not serve/],
  ])("%s %j is refused", async (line, body, code, message) => {
    expect((await rest(line, body)).error).toMatchObject({ code, message: expect.stringMatching(message) });
    expect(await statuses("db.t")).toEqual([404]);
  });
});

describe("rename", () => {
  const recordOf = (name, sequence) => (method, location) =>
    method === "create" && location.includes(`/db.${name}/`) && location.endsWith(`0${sequence}.json`);

  test("both APIs see it, and the table can still be purged", async () => {
    const { metadata } = await create("before");
    await lake.client.tables.getTable({ table: "db.before" });
    expect(outcome(await rename("before", "after"))).toBe("204");
    expect((await refusal(lake.client.tables.getTable({ table: "db.before" }))).reason).toBe(
      "TABLE_NOT_FOUND",
    );
    await lake.client.tables.dropTable({ table: "db.after", purge: true });
    expect(existsSync(metadata.location)).toBe(false);
  });

  test.each([
    ["the new name is bound", "to1", 1],
    ["the old name is freed", "from2", 3],
  ])("one that stops before %s is finished by the next to look", async (_, name, sequence) => {
    const [from, to] = ["from", "to"].map((each) => each + name.at(-1));
    await create(from);
    faults.on(recordOf(name, sequence), fails, 3);
    expect((await rename(from, to)).status).toBe(500);
    expect((await refusal(lake.client.tables.dropTable({ table: `db.${from}`, purge: true }))).reason).toBe(
      "BAD_REQUEST",
    );
    const names = (await rest("GET /namespaces/db/tables")).identifiers.map((each) => each.name);
    expect([names.includes(from), names.includes(to)]).toEqual([false, true]);
  });

  test("a table keeps its name when another takes the new one first", async () => {
    const { metadata } = await create("slow");
    const binding = faults.pause(recordOf("prize", 1));
    const renamed = rename("slow", "prize");
    await binding.reached;
    await create("prize");
    binding.resume();
    expect(outcome(await renamed)).toBe("409 AlreadyExistsException");
    await rest("DELETE /namespaces/db/tables/slow?purgeRequested=true");
    expect([existsSync(metadata.location), await statuses("db.prize")]).toEqual([false, [204]]);
  });

  test("of two renames of one table, one wins", async () => {
    await create("wanted");
    const replies = await Promise.all([rename("wanted", "left"), rename("wanted", "right")]);
    expect(replies.map(({ status }) => status).sort()).toEqual([204, 404]);
    expect(await statuses("db.left", "db.right")).toEqual(replies.map(({ status }) => status));
  });
});

describe("commits", () => {
  test("none lands that would break the table for Lakegate", async () => {
    const [table, other] = [
      await lake.table(ICEBERG_COPY, [[[1, "a"]]]),
      await lake.table(ICEBERG_COPY, [[[2, "b"]]]),
    ];
    const { metadataLocation } = await table.describe();
    const theirs = (await snapshotting(other.name)).updates[0].snapshot["manifest-list"];
    const listing = async (list) => (await snapshotting(table.name, { "manifest-list": list })).updates;
    const geometry = { ...SCHEMA, fields: [{ id: 9, name: "shape", type: "geometry", required: false }] };
    const cases = [
      [[setting({ "lakegate.2pc": "{}" })], /lakegate.2pc is not a property that can be set/],
      [[setting({ "lakegate.conflict.tier": "deep" })], /must be partition/],
      [[setting({ "write.delete.mode": "quick" })], /must be copy-on-write/],
      [[{ action: "set-location", location: other.location }], /set-location/],
      [[{ action: "explode" }], /unknown action explode/],
      [await listing(theirs), /PATH_OUTSIDE_TABLE/],
      [(await listing(theirs)).slice(0, 1), /PATH_OUTSIDE_TABLE/],
      [await listing(`${table.location}/metadata/none.avro`), /none.avro is missing/],
      [
        [
          { action: "upgrade-format-version", "format-version": 3 },
          { action: "add-schema", schema: geometry },
          { action: "set-current-schema", "schema-id": -1 },
        ],
        /UNSUPPORTED_FEATURE: geometry/,
      ],
    ];
    for (const [updates, message] of cases) {
      expect((await commit(table.name, ...updates)).error).toMatchObject({
        code: 400,
        message: expect.stringMatching(message),
      });
    }
    expect((await table.describe()).metadataLocation).toBe(metadataLocation);
  });

  test.each([
    ["does not exist", "os.remove(path)"],
    ["has 10 bytes", "os.truncate(path, 10)"],
  ])("none brings in a file that %s", async (problem, harm) => {
    const table = await lake.table(ICEBERG_COPY, [[[1, "a"]]]);
    const code = `
      import os
      t = catalog.load_table(args["name"])
      path = args["path"]
      try:
          with t.transaction() as transaction:
              transaction.add_files([path])
              ${harm}
      except Exception as error:
          result = str(error)`;
    const path = join(table.location, await table.writeFile([[2, "b"]], "own.parquet"));
    expect(await withPyIceberg(restUri(lake), code, { name: table.name, path })).toContain(
      `BAD_FILE: own.parquet ${problem}`,
    );
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("a replacement made on an older state gets a version of its own, which no transaction crosses", async () => {
    const table = await lake.table(ICEBERG_COPY, [[[1, "a"]]], {
      properties: { "lakegate.rest.rebaseAppends": "true" },
    });
    const { updates } = await snapshotting(table.name, { "parent-snapshot-id": undefined });
    await table.append([[2, "b"]]);
    expect((await commit(table.name, ...updates)).status).toBe(200);
    expect([await table.version(), await table.rows()]).toEqual([3n, [[1, "a"]]]);
    expect((await refusal(table.delete("id = 1", { readVersion: 2n }))).reason).toBe("SNAPSHOT_TOO_OLD");
  });

  test("a rollback cannot bring back a file that vacuum has claimed", async () => {
    const table = await lake.table(ICEBERG_COPY, [[[1, "a"]]]);
    const first = (await rest(`GET ${pathOf(table.name)}`)).metadata["current-snapshot-id"];
    await table.delete("true");
    const deletion = faults.pause((method, location) => method === "delete" && location.endsWith(".parquet"));
    const vacuum = lake.client.maintenance.vacuum({
      table: table.name,
      retention: { seconds: 0n },
      force: true,
    });
    await deletion.reached;
    const rollback = { action: "set-snapshot-ref", "ref-name": "main", type: "branch", "snapshot-id": first };
    expect((await commit(table.name, rollback)).error.message).toMatch(/^FILE_VACUUMED/);
    deletion.resume();
    await vacuum;
    expect(await table.rows()).toEqual([]);
  });

  test("a writer's record stays, and its prepared epoch holds off a change of schema", async () => {
    const table = await lake.table(ICEBERG_COPY);
    const { fence } = await lake.client.writers.openWriter({ table: table.name, writer: "w" });
    const epoch = { table: table.name, writer: "w", fence, epoch: 1n };
    await lake.client.writers.prepare({ ...epoch, rows: await table.input([[1, "a"]]) });
    const altering = [
      { action: "add-schema", schema: SCHEMA },
      { action: "set-current-schema", "schema-id": -1 },
    ];
    expect((await commit(table.name, ...altering)).error.message).toMatch(/^WRITER_PREPARED/);
    await lake.client.writers.commitPrepared(epoch);
    const removal = await commit(table.name, { action: "remove-properties", removals: ["lakegate.2pc"] });
    expect(removal.error.message).toMatch(/written by Lakegate only/);
    expect((await commit(table.name, setting((await table.describe()).properties), ...altering)).status).toBe(
      200,
    );
  });

  test("a lost reply is unknown, never a conflict, and the resent commit lands once", async () => {
    const table = await lake.table(ICEBERG_COPY, [[[1, "a"]]]);
    const request = await snapshotting(table.name);
    faults.on(PUBLISH, losesReply, 4);
    expect(outcome(await rest(`POST ${pathOf(table.name)}`, request))).toBe(
      "500 CommitStateUnknownException",
    );
    await commit(table.name, setting({ "history.expire.max-snapshot-age-ms": "0" }));
    for (const id of [2, 3, 4]) await table.append([[id, "b"]]);
    const { status, metadata } = await rest(`POST ${pathOf(table.name)}`, request);
    expect([status, metadata.snapshots.map((each) => each["sequence-number"])]).toEqual([200, [4, 5]]);
  });

  test("an Idempotency-Key repeats the answer and not the effect, through a restart", async () => {
    const [creating, dropping] = [1, 2].map(() => ({ "idempotency-key": randomUUID() }));
    const made = await Promise.all([1, 2].map(() => create("keyed", {}, creating)));
    expect(made.map(outcome)).toEqual(["200", "200"]);
    const drop = async () => outcome(await rest("DELETE /namespaces/db/tables/keyed", undefined, dropping));
    expect(await drop()).toBe("204");
    await create("keyed");
    await lake.restart();
    expect([await drop(), await statuses("db.keyed")]).toEqual(["204", [204]]);
    expect((await create("other", {}, creating)).error.message).toMatch(/used for another request/);
  });
});

describe("rights", () => {
  const GRANTS = {
    root: { admin: ["*"] },
    owner: { admin: ["db.*"] },
    writer: { read: ["db.*"], write: ["db.*"] },
    reader: { read: ["db.open"] },
    neighbour: { admin: ["other.*"] },
  };
  let folder: string;
  let guarded: Lake;
  const as = (principal) => restClient(guarded, { authorization: `Bearer secret-token-of-${principal}` });

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "lakegate-rest-"));
    const tokens = Object.entries(GRANTS).map(([principal, grants]) => ({
      principal,
      token: `secret-token-of-${principal}`,
      ...grants,
    }));
    await writeFile(join(folder, "auth.json"), JSON.stringify({ tokens }));
    guarded = await Lake.start({
      warehouse: lake.warehouse,
      authFile: join(folder, "auth.json"),
      logLevel: "silent",
    });
    await create("open");
    await lake.client.statements.append({
      table: "db.open",
      rows: await (await lake.table(ICEBERG_COPY)).input([[1]], "id bigint"),
    });
  });

  afterAll(async () => {
    await guarded.stop();
    await rm(folder, { recursive: true });
  });

  test("every endpoint needs a token, and a right on what it names", async () => {
    const { endpoints } = await as("neighbour")("GET /config");
    expect(endpoints).toHaveLength(16);
    const body = {
      namespace: ["db", "x"],
      name: "x",
      schema: SCHEMA,
      "metadata-location": "x",
      requirements: [],
      updates: [],
      ...renaming("open", "x"),
      "table-changes": [{ identifier: identifier("open"), requirements: [], updates: [] }],
    };
    for (const endpoint of ["GET /config", ...endpoints]) {
      const line = endpoint
        .replace("/v1/{prefix}", "")
        .replace("{namespace}", "db")
        .replace("{table}", "open");
      const sent = line.startsWith("POST") ? body : undefined;
      const isOpenToAll = ["GET /config", "GET /namespaces"].includes(line);
      const replies = [await restClient(guarded)(line, sent), await as("neighbour")(line, sent)];
      expect([line, ...replies.map(({ status }) => status)]).toEqual([line, 401, isOpenToAll ? 200 : 403]);
    }
  });

  test("listings show only what the caller may read", async () => {
    expect((await as("neighbour")("GET /namespaces")).namespaces).toEqual([]);
    expect((await as("reader")("GET /namespaces")).namespaces).toEqual([["db"]]);
    expect((await as("reader")("GET /namespaces/db/tables")).identifiers).toEqual([identifier("open")]);
  });

  test("rows take write, and the definition admin", async () => {
    const send = async (principal, request) =>
      (await as(principal)("POST /namespaces/db/tables/open", request)).status;
    const [rows, definition] = [
      await snapshotting("db.open"),
      { requirements: [], updates: [setting({ a: "b" })] },
    ];
    expect([await send("reader", rows), await send("writer", rows)]).toEqual([403, 200]);
    expect([await send("writer", definition), await send("owner", definition)]).toEqual([403, 200]);
  });

  test("a new snapshot does not carry a tag, a retention or a rollback past the admin right", async () => {
    const send = async (principal, request) =>
      (await as(principal)("POST /namespaces/db/tables/open", request)).status;
    const withRef = async (ref, snapshot = {}) => {
      const { requirements, updates } = await snapshotting("db.open", snapshot);
      return { requirements, updates: [updates[0], { ...updates[1], ...ref }] };
    };
    const tag = { "ref-name": "audited", type: "tag" };
    expect(await send("owner", await withRef({}))).toBe(200);
    const { metadata } = await as("owner")("GET /namespaces/db/tables/open");
    const { requirements, updates } = await withRef({});
    const tagged = [...updates, { ...updates[1], ...tag }];
    expect(await send("owner", { requirements, updates: tagged })).toBe(200);
    for (const request of [
      await withRef(tag),
      await withRef({ "ref-name": "audited" }),
      await withRef({ "max-snapshot-age-ms": 1 }),
      await withRef({}, { "parent-snapshot-id": metadata["current-snapshot-id"] }),
    ])
      expect(await send("writer", request)).toBe(403);
    expect(await send("writer", await withRef({ "ref-name": "work" }))).toBe(200);
  });

  test("a location of one's own takes admin on everything, but a staged table's does not", async () => {
    const request = { name: "placed", schema: SCHEMA, location: join(lake.warehouse, "db", "chosen") };
    const staged = await as("owner")("POST /namespaces/db/tables", {
      name: "mine",
      schema: SCHEMA,
      "stage-create": true,
    });
    const finish = async (name, metadata) =>
      (await as("owner")(`POST /namespaces/db/tables/${name}`, finishing(metadata))).status;
    expect(await finish("mine", { ...staged.metadata, location: request.location })).toBe(403);
    expect(await finish("notmine", staged.metadata)).toBe(403);
    expect(await finish("mine", staged.metadata)).toBe(200);
    expect((await as("owner")("POST /namespaces/db/tables", request)).status).toBe(403);
    expect((await as("root")("POST /namespaces/db/tables", request)).metadata.location).toBe(
      request.location,
    );
  });
});
