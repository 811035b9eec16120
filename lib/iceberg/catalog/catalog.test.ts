import { describe, expect, test } from "vitest";
import { loseReply, ownCatalog, restCatalog } from "../../../test/support/committers.ts";
import { changeOf, describeChanges, ID_AND_V } from "../../../test/support/iceberg.ts";

// What Iceberg's catalogs owe beyond the contract of every committer.

const prepareAppend = async (table, name, id) =>
  table.log.prepare(await table.log.latest(), changeOf({ added: [await table.file(name, [[id, name]])] }));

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
});
