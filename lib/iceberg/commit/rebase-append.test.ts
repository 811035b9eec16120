import { describe, expect, test } from "vitest";
import { describeChanges, TestTable } from "../../../test/support/iceberg.ts";
import { parseJson } from "../metadata/json.ts";
import { parseCommitRequest } from "../update/request.ts";

const OPT_IN = { "lakegate.rest.rebaseAppends": "true" };
const appending = (id, more = "") => `x.append(table("id bigint, v string", [[${id}, "v"]])${more})`;

/** The request that PyIceberg would send for the transaction `x`, with its files written. */
async function requestOf(table, code) {
  const text = await table.inPyIceberg(`
from pyiceberg.table import CommitTableRequest, TableIdentifier
x = t.transaction()
${code}
name = TableIdentifier(namespace=["test"], name="t")
result = CommitTableRequest(identifier=name, requirements=x._requirements, updates=x._updates).model_dump_json()`);
  return parseCommitRequest(parseJson(text, "BAD_REQUEST", "the request"));
}

const conflict = { reason: "CONCURRENT_TRANSACTION" };

test("without the opt-in, a stale append conflicts, and a resend of one that landed does not", async () => {
  const table = await TestTable.create();
  const [first, second] = [await requestOf(table, appending(1)), await requestOf(table, appending(2))];
  const state = await table.commitUpdates(first);
  await expect(table.commitUpdates(second)).rejects.toMatchObject(conflict);
  expect(await table.commitUpdates(first)).toEqual(state);
  expect(await table.rows()).toEqual([[1, "v"]]);
});

describe("with the opt-in", () => {
  test("eight appends made on the empty table all land, with their ids and manifests", async () => {
    const table = await TestTable.create({ properties: OPT_IN });
    const empty = await table.log.latest();
    const requests = [];
    for (let id = 0; id < 8; id++) requests.push(await requestOf(table, appending(id)));
    await Promise.all(requests.map((request) => table.reopen().commitUpdates(request)));
    const { steps, snapshot } = await table.log.advance(empty);
    expect(steps.map((step) => describeChanges(step.commit).length)).toEqual(Array(8).fill(1));
    expect(new Set(steps.map((step) => step.snapshot.json["snapshot-id"]))).toEqual(
      new Set(requests.map((request) => request.updates[0].snapshot["snapshot-id"])),
    );
    expect(new Set([...snapshot.files.values()].map((file) => file.entry.sequenceNumber)).size).toBe(8);
    expect(snapshot.json.summary["total-records"]).toBe("8");
    expect(await table.rows()).toHaveLength(8);
  });

  test("a merged manifest gives only its new files, so a removed one stays removed", async () => {
    const merging = { "commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2" };
    const table = await TestTable.create({ properties: { ...OPT_IN, ...merging } });
    await table.append("a", [[1, "a"]]);
    const request = await requestOf(table, appending(2));
    expect(request.updates[0].snapshot.summary["total-data-files"]).toBe("2");
    await table.commit({ removed: [await table.live("a")] });
    await table.commitUpdates(request);
    expect(await table.rows()).toEqual([[2, "v"]]);
  });

  test("many rebased appends do not make the manifest list grow", async () => {
    const table = await TestTable.create({ properties: OPT_IN });
    const requests = [];
    for (let id = 0; id < 20; id++) requests.push(await requestOf(table, appending(id)));
    for (const request of requests) await table.commitUpdates(request);
    expect((await table.log.latest()).contents.manifests.length).toBeLessThan(12);
    expect(await table.rows()).toHaveLength(20);
  });

  test.each([
    ["a delete", 'x.delete("id = 1")'],
    ["an append with a property", `${appending(2)}\nx.set_properties(a="b")`],
    ["a streaming append", appending(2, ', snapshot_properties={"flink.job-id": "j"}')],
    [
      "a delete that calls itself an append",
      `x.delete("id = 1")
from pyiceberg.table.snapshots import Operation, Summary
x._updates = (x._updates[0].model_copy(update={"snapshot": x._updates[0].snapshot.model_copy(
    update={"summary": Summary(Operation.APPEND)})}), *x._updates[1:])`,
    ],
  ])("%s is not rebased", async (_name, code) => {
    const table = await TestTable.create({ properties: OPT_IN });
    await table.append("a", [[1, "a"]]);
    const request = await requestOf(table, code);
    await table.commit({});
    await expect(table.commitUpdates(request)).rejects.toMatchObject(conflict);
  });

  test("an append whose parent was rolled back is not rebased", async () => {
    const table = await TestTable.create({ properties: OPT_IN });
    const id = (await table.commit({})).snapshot.json["snapshot-id"];
    await table.append("a", [[1, "a"]]);
    const request = await requestOf(table, appending(2));
    await table.update({ action: "set-snapshot-ref", "ref-name": "main", type: "branch", "snapshot-id": id });
    await expect(table.commitUpdates(request)).rejects.toMatchObject(conflict);
  });
});
