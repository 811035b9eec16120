import { inspect } from "node:util";
import { expect, test } from "vitest";
import { changeOf, TestTable } from "../../../test/support/iceberg.ts";
import { startRestCatalog } from "../../../test/support/rest-catalog.ts";

const prepare = async (table) => table.log.prepare(await table.log.latest(), changeOf());

test("a table is found by its name, and its address holds no secret", async () => {
  const server = await startRestCatalog();
  const restCatalog = { uri: server.uri, token: "s3cret", warehouse: "a b" };
  const table = await TestTable.create({ restCatalog });
  const { catalogTable } = table.address.options;
  const { catalog } = table.catalogs.of(table.address);
  expect(table.address).toEqual({ location: table.root, options: { catalogTable } });
  expect(await catalog.find(catalogTable)).toEqual({ format: "iceberg", location: table.root });
  expect(await catalog.find("test.missing")).toBeUndefined();
  expect(server.requests[0].url).toBe("/v1/config?warehouse=a%20b");
  expect(new Set(server.requests.map((request) => request.headers.authorization))).toEqual(
    new Set(["Bearer s3cret"]),
  );
  expect(() => table.reopen({ restCatalog: undefined })).toThrow(/none is configured/);
});

test("client credentials buy a token, which is renewed when it ages or is refused", async () => {
  const server = await startRestCatalog();
  const forms = [];
  let valid = "";
  server.intercept = ({ url, body, headers }, handle) => {
    if (url !== "/token") return headers.authorization === `Bearer ${valid}` ? handle() : [401, "{}"];
    valid = `token-${forms.push(Object.fromEntries(new URLSearchParams(body)))}`;
    return [200, JSON.stringify({ access_token: valid, expires_in: 100 })];
  };
  const restCatalog = {
    uri: server.uri,
    credential: "me:p:w",
    "oauth2-server-uri": `${server.uri}/token`,
    scope: "all",
  };
  const table = await TestTable.create({ restCatalog });
  await table.commit({});
  expect(forms[0]).toEqual({
    grant_type: "client_credentials",
    client_id: "me",
    client_secret: "p:w",
    scope: "all",
  });
  const issued = forms.length;
  table.environment.skip(90_000);
  await table.commit({});
  valid = "revoked";
  await table.commit({});
  expect(forms).toHaveLength(issued + 2);
});

test.each([{ token: "s3cret" }, { credential: "me:s3cret" }, { token: "s3cret\n!" }])(
  "no error quotes the secret of %j",
  async (secret) => {
    const server = await startRestCatalog();
    server.intercept = ({ headers, body }) => [
      403,
      JSON.stringify({ error: { message: `refused ${headers.authorization} ${body}` } }),
    ];
    const error = await TestTable.create({ restCatalog: { uri: server.uri, ...secret } }).catch(
      (thrown) => thrown,
    );
    expect(error.reason).toBe("STORAGE_UNAVAILABLE");
    expect(inspect(error)).not.toContain("s3cret");
  },
);

test.each([
  [500, "{}"],
  [503, "busy"],
  [302, ""],
  [200, "<html>"],
])("the answer %i %s is an unknown outcome", async (...answer) => {
  const server = await startRestCatalog();
  const table = await TestTable.create({ restCatalog: { uri: server.uri } });
  server.intercept = (request, handle) => (request.isCommit ? answer : handle());
  const pending = await prepare(table);
  expect((await pending.publish()).kind).toBe("unknown");
  // A conflict that the table does not bear out says nothing of the first try.
  server.intercept = (request, handle) => (request.isCommit ? [409, "{}"] : handle());
  expect((await pending.publish()).kind).toBe("unknown");
});

test("a 429 is waited out as Retry-After says, and one that lasts is a refusal", async () => {
  const server = await startRestCatalog();
  const table = await TestTable.create({ restCatalog: { uri: server.uri } });
  const { environment } = table;
  const [{ after }, waits] = [environment, []];
  environment.after = (ms, then) => (ms === 30_000 ? after(ms, then) : after(waits.push(ms) * 0, then));
  const throttle = (...asked) => {
    server.intercept = (request, handle) =>
      request.isCommit && asked.length > 0
        ? [429, '{"error":{"message":"slow down"}}', { "retry-after": asked.shift() }]
        : handle();
  };
  throttle("7", new Date(Date.now() + 20_000).toUTCString(), "");
  expect((await (await prepare(table)).publish()).kind).toBe("committed");
  expect(waits).toEqual([
    7_000,
    expect.toSatisfy((ms) => ms > 10_000 && ms <= 20_000),
    expect.toSatisfy((ms) => ms <= 400),
  ]);

  throttle("3600");
  expect(await (await prepare(table)).publish()).toEqual({ kind: "lost" });
  await expect(prepare(table)).rejects.toThrow(/429 .*slow down/);
});

test("commits carry the table's own token, renewed when it is refused, and every request the extra headers", async () => {
  const server = await startRestCatalog();
  const table = await TestTable.create({
    restCatalog: { uri: server.uri, token: "wide", headers: { "X-Tenant": "a" } },
  });
  let valid = "first";
  server.intercept = async ({ isCommit, headers }, handle) => {
    if (headers.authorization !== `Bearer ${isCommit ? valid : "wide"}`) return [419, "{}"];
    const [status, text] = await handle();
    return [status, text.replace("{", `{"config":{"token":"${valid}"},`)];
  };
  await table.commit({});
  const pending = await prepare(table);
  valid = "second";
  expect((await pending.publish()).kind).toBe("committed");
  expect(new Set(server.requests.map(({ headers }) => headers["x-tenant"]))).toEqual(new Set(["a"]));

  server.intercept = ({ isCommit }) =>
    isCommit ? [403, '{"error":{"message":"not with second"}}'] : [304, ""];
  await (await prepare(table)).publish();
  await expect(prepare(table)).rejects.toThrow(/not with \[secret\]/);
});

test("a refusal is lost, and the next try names its cause", async () => {
  const server = await startRestCatalog();
  const table = await TestTable.create({ restCatalog: { uri: server.uri } });
  server.intercept = (request, handle) =>
    request.isCommit ? [403, '{"error":{"message":"read only"}}'] : handle();
  expect(await (await prepare(table)).publish()).toEqual({ kind: "lost" });
  await expect(prepare(table)).rejects.toThrow(/403 .*read only/);
});

test("snapshots expire through the catalog", async () => {
  const server = await startRestCatalog();
  const properties = {
    "history.expire.max-snapshot-age-ms": "0",
    "history.expire.min-snapshots-to-keep": "2",
  };
  const table = await TestTable.create({ restCatalog: { uri: server.uri }, properties });
  for (let id = 0; id < 5; id++) await table.append(`f${id}`, [[id, "v"]]);
  expect((await table.metadata()).snapshots.map((snapshot) => snapshot["sequence-number"])).toEqual([
    3n,
    4n,
    5n,
  ]);
  expect(await table.rows()).toHaveLength(5);
  const versions = [];
  for await (const { version } of table.log.history(await table.log.latest())) versions.push(version);
  expect(versions).toEqual([5n, 4n, 3n, 2n, 1n]);
});

test("a table that its catalog has moved is not followed", async () => {
  const server = await startRestCatalog();
  const table = await TestTable.create({ restCatalog: { uri: server.uri } });
  const moved = { ...table.address, location: `${table.root}-before` };
  await expect(table.format.open(moved).latest()).rejects.toMatchObject({ reason: "TABLE_REPLACED" });
});
