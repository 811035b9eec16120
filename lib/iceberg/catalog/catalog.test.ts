import { describe, expect, test } from "vitest";
import { changeOf, describeChanges, ID_AND_V, TestTable } from "../../../test/support/iceberg.ts";
import { startRestCatalog } from "../../../test/support/rest-catalog.ts";
import { LocalStorage } from "../../storage/local.ts";

// The contract of every catalog. `failNextCommit(fault)` hands the next conditional write to `fault(send)`.

async function ownCatalog() {
  const storage = new LocalStorage();
  const failNextCommit = (fault) => {
    storage.create = (...args) => {
      delete storage.create;
      return fault(() => storage.create(...args));
    };
  };
  return { table: await TestTable.create({ storage }), failNextCommit };
}

async function restCatalog() {
  const server = await startRestCatalog();
  const failNextCommit = (fault) => {
    server.intercept = (request, handle) => {
      if (!request.isCommit) return handle();
      server.intercept = (_, next) => next();
      return fault(handle).catch(() => undefined);
    };
  };
  return { table: await TestTable.create({ restCatalog: { uri: server.uri } }), failNextCommit };
}

const prepareAppend = async (table, name, id) =>
  table.log.prepare(await table.log.latest(), changeOf({ added: [await table.file(name, [[id, name]])] }));
const loseReply = async (send) => {
  await send();
  throw new Error("the reply was lost");
};
const loseRequest = async () => {
  throw new Error("the request was lost");
};

describe.each([
  ["Lakegate's own catalog", ownCatalog],
  ["a REST catalog", restCatalog],
])("%s", (_name, open) => {
  test("commits are seen by another process and by PyIceberg", async () => {
    const { table } = await open();
    const other = table.reopen();
    const empty = await other.log.latest();
    await table.append("a", [
      [1, "a"],
      [2, "b"],
    ]);
    await table.commit({ masked: [await table.mask("a", [0])] });
    const { snapshot, steps } = await other.log.advance(empty);
    expect(steps.map((step) => describeChanges(step.commit))).toEqual([["+a"], ["~a"]]);
    expect(snapshot.metadataKey).toBe(empty.metadataKey);
    expect((await other.log.advance(snapshot)).snapshot).toBe(snapshot);
    expect(await table.rows()).toEqual([[2, "b"]]);
  });

  test("a table is created once", async () => {
    const { table } = await open();
    const name = table.address.options?.catalogTable ?? "test.t";
    const definition = { name, location: table.root, fields: ID_AND_V, partitionBy: [], properties: {} };
    await expect(table.format.create(definition)).rejects.toMatchObject({ reason: "ALREADY_EXISTS" });
  });

  test("of two commits on one base, the second is lost", async () => {
    const { table } = await open();
    const [first, second] = [await prepareAppend(table, "a", 1), await prepareAppend(table.reopen(), "b", 2)];
    expect([(await first.publish()).kind, (await second.publish()).kind]).toEqual(["committed", "lost"]);
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("a commit is lost to a change of schema", async () => {
    const { table } = await open();
    const base = await table.log.latest();
    const pending = await prepareAppend(table, "a", 1);
    const [schema] = (await table.metadata()).schemas;
    const fields = [...schema.fields, { id: 3, name: "w", required: false, type: "int" }];
    await table
      .reopen()
      .update(
        { action: "add-schema", schema: { ...schema, "schema-id": 1, fields } },
        { action: "set-current-schema", "schema-id": -1 },
      );
    expect(await pending.publish()).toEqual({ kind: "lost" });
    const { snapshot, steps } = await table.log.advance(base);
    expect([steps, snapshot.version]).toEqual([[], 0n]);
    expect(snapshot.metadataKey).not.toBe(base.metadataKey);
  });

  test.each([0, 1])("a lost reply is unknown, then committed, with %i commits after it", async (later) => {
    const { table, failNextCommit } = await open();
    const pending = await prepareAppend(table, "a", 1);
    failNextCommit(loseReply);
    expect((await pending.publish()).kind).toBe("unknown");
    if (later) await table.reopen().append("b", [[2, "b"]]);
    const { kind, step } = await pending.publish();
    expect([kind, step.snapshot.version, step.snapshot.files.size]).toEqual(["committed", 1n, 1]);
    expect((await table.log.advance(step.snapshot)).steps).toHaveLength(later);
    expect(await table.rows()).toHaveLength(1 + later);
  });

  test("a lost request is sent again", async () => {
    const { table, failNextCommit } = await open();
    const pending = await prepareAppend(table, "a", 1);
    failNextCommit(loseRequest);
    expect([(await pending.publish()).kind, (await pending.publish()).kind]).toEqual([
      "unknown",
      "committed",
    ]);
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("a delayed request is lost once another has its place, and cannot land afterwards", async () => {
    const { table, failNextCommit } = await open();
    const pending = await prepareAppend(table, "a", 1);
    const delayed = [];
    failNextCommit((send) => loseRequest(delayed.push(send)));
    expect((await pending.publish()).kind).toBe("unknown");
    await table.reopen().append("b", [[2, "b"]]);
    expect(await pending.publish()).toEqual({ kind: "lost" });
    await delayed[0]();
    expect(await table.rows()).toEqual([[2, "b"]]);
  });

  test("an outcome is unknown for good once every trace of its place is gone", async () => {
    const { table, failNextCommit } = await open();
    const forgetful = {
      "write.metadata.previous-versions-max": "1",
      "history.expire.max-snapshot-age-ms": "0",
    };
    await table.update({ action: "set-properties", updates: forgetful });
    const pending = await prepareAppend(table, "a", 1);
    failNextCommit(loseReply);
    expect((await pending.publish()).isFinal).toBeUndefined();
    const other = table.reopen();
    for (let count = 0; count < 4; count++) await other.commit({});
    for (let round = 0; round < 2; round++) {
      other.environment.skip(3 * 3_600_000);
      await other.log.maintain(await other.log.latest());
    }
    expect(await pending.publish()).toMatchObject({ kind: "unknown", isFinal: true });
    expect(await other.rows()).toEqual([[1, "a"]]);
  });

  test("a write that is silently resent and refused is one success", async () => {
    const { table, failNextCommit } = await open();
    const pending = await prepareAppend(table, "a", 1);
    failNextCommit((send) => send().then(send));
    expect((await pending.publish()).kind).toBe("committed");
    expect((await table.metadata()).snapshots).toHaveLength(1);
  });
});
