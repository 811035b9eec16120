import { afterAll, expect, test } from "vitest";
import { Lakegate } from "../../clients/typescript/index.ts";
import { runCli } from "../support/cli.ts";
import { DELTA_COPY, Lake, refusal } from "../support/lake.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";

const lake = await Lake.start();
const client = new Lakegate(lake.server.address);
afterAll(() => Promise.all([client.close(), lake.stop()]));

const reasonOf = async (call: Promise<unknown>) => (await refusal(call)).reason;

test("namespaces are the same over gRPC and REST", async () => {
  await client.createNamespace("shop", { owner: "sales", tier: "1" });
  await client.createTable("shop.eu.orders", { schema: "id int" });
  await client.alterNamespace("shop", { set: { owner: "all" }, unset: ["tier"] });
  expect([await client.listNamespaces("shop"), await client.namespaceProperties("shop")]).toEqual([
    ["shop.eu"],
    { owner: "all" },
  ]);
  expect(await withPyIceberg(restUri(lake), 'result = catalog.load_namespace_properties("shop")')).toEqual({
    owner: "all",
  });
  expect(await reasonOf(client.createNamespace("shop.eu"))).toBe("ALREADY_EXISTS");
  expect(await reasonOf(client.createNamespace("../up"))).toBe("BAD_REQUEST");
  expect(await reasonOf(client.dropNamespace("shop"))).toBe("NAMESPACE_NOT_EMPTY");
  await lake.client.tables.dropTable({ table: "shop.eu.orders" });
  await client.dropNamespace("shop");
  for (const name of ["shop", "../up", ""])
    expect(await reasonOf(client.dropNamespace(name))).toBe("NAMESPACE_NOT_FOUND");
});

test("a renamed table keeps its rows, and takes no other's name", async () => {
  const [table, other] = [await lake.table(DELTA_COPY, [[[1, "a"]]]), await lake.table(DELTA_COPY)];
  expect(await reasonOf(client.renameTable(table.name, other.name))).toBe("ALREADY_EXISTS");
  expect(
    await reasonOf(lake.client.tables.renameTable({ table: table.name, tableId: "another", newName: "a.b" })),
  ).toBe("TABLE_REPLACED");
  await (await client.renameTable(table.name, "moved.t")).append([{ id: 2, v: "b" }]);
  expect(await reasonOf(table.describe())).toBe("TABLE_NOT_FOUND");
  expect(await table.rows()).toEqual([
    [1, "a"],
    [2, "b"],
  ]);
});

test("the command line does the same", async () => {
  const run = async (line: string) =>
    (await runCli(line.split(" "), { env: { LAKEGATE_SERVER: lake.server.address } })).stdout;
  await run("namespace create cli --property a=1 --property b=2");
  await run("namespace alter cli --set a=3 --unset b");
  expect(await run("namespace describe cli")).toBe("a = 3\n");
  await run(`rename ${(await lake.table(DELTA_COPY)).name} cli.inner.t`);
  expect(await run("namespace list cli")).toBe("cli.inner\n");
  await lake.client.tables.dropTable({ table: "cli.inner.t" });
  expect(await run("namespace drop cli")).toBe("Dropped cli.\n");
});
