import { describe, expect, test } from "vitest";
import { runsOf, sumBy } from "../collections.ts";
import { systemEnvironment } from "../environment.ts";
import { parseSchema } from "../expression/ddl.ts";
import { parsePredicate } from "../expression/parse.ts";
import { asDataFile } from "./file.ts";
import { FileIndex } from "./file-index.ts";

const fields = parseSchema("id bigint");
const partition = { spec: { id: 0, fields: [] }, values: [] };
const file = (path: string, min?: bigint, max?: bigint) =>
  asDataFile({
    path,
    sizeBytes: 1,
    rowCount: 2,
    partition,
    columns: new Map([[fields[0].id, { min, max }]]),
  });
const pathsOf = (files) => Array.from(files, ({ path }) => path).sort();

const stored = [file("low", 1n, 5n), file("high", 6n, 9n), file("unknown"), file("gone", 1n, 9n)];
const index = FileIndex.of(new Map(stored.map((each) => [each.path, each]))).with(
  ["gone"],
  [file("new", 5n, 6n)],
);

test.each([
  ["id = 2", ["low", "unknown"]],
  ["id >= 6", ["high", "new", "unknown"]],
  ["false", []],
  [Array.from({ length: 50 }, (_, at) => `id < ${2 - at}`).join(" OR "), ["low", "unknown"]],
])("a selection has the live files that statistics cannot rule out: %#", async (text, expected) => {
  const predicate = parsePredicate(text, { target: fields });
  expect(pathsOf(index.select(predicate))).toEqual(expected);
  const { signal } = new AbortController();
  expect(pathsOf(await index.selectInTurns(predicate, systemEnvironment, signal))).toEqual(expected);
});

describe("among 20,000 files in no order", () => {
  const columns = parseSchema("id bigint, part bigint, val bigint");
  const spec = {
    id: 0,
    fields: [{ name: "part", sourceId: 2, transform: { kind: "identity" }, type: columns[1].type }],
  };
  const where = (text: string) => parsePredicate(text, { target: columns });

  /** Half of the files are in partition 0, and the others have four each. `looks` counts the files looked at. */
  function manyFiles() {
    const looks = new Set<string>();
    const fileOf = (number: number) => {
      const id = BigInt((number * 7919) % 20_000) * 10n;
      const partition = { spec, values: [BigInt(number % 2 ? 0 : (number % 5000) + 2)] };
      const bounds = [{ min: id, max: id + 9n }, undefined, { min: 0n, max: 9n }];
      return {
        path: `f${number}`,
        rowCount: 10,
        get partition() {
          looks.add(this.path);
          return partition;
        },
        statistics: ([field]) => bounds[field.id - 1],
      };
    };
    const files = Array.from({ length: 20_000 }, (_, number) => fileOf(number));
    return { looks, files, index: FileIndex.of(new Map(files.map((each) => [each.path, each]))) };
  }

  test.each([
    ["part = 2", 4],
    ["id = 12345", 1],
    ["id IN (5, 50005, 199999)", 3],
    ["id >= 1000 AND id < 1100", 10],
    ["val > 0 AND part = 8", 4],
    ["part = 0 AND id BETWEEN 0 AND 99", 5],
    ["part = 4 OR id = 77", 5],
    ["false", 0],
  ])("%s looks at few, whether they were loaded or committed", (text, count) => {
    const { looks, files, index: loaded } = manyFiles();
    let committed = FileIndex.of();
    for (const run of runsOf(files, 50)) committed = committed.with([], run);
    for (const each of [loaded, committed]) {
      each.select(where(text));
      looks.clear();
      expect(each.with(["f19999"], []).select(where(text))).toHaveLength(count);
      expect(looks.size).toBeLessThan(500);
    }
  });

  test("building gives way to other requests, and a search goes on where a cancelled one stopped", async () => {
    const { looks, index } = manyFiles();
    const controller = new AbortController();
    const perTurn = [];
    const after = (_: number, resume: () => void) => {
      perTurn.push(looks.size);
      looks.clear();
      if (perTurn.length === 3) controller.abort(new Error("gone"));
      resume();
    };
    await expect(index.listInTurns(where("part = 2"), { after }, controller.signal)).rejects.toThrow("gone");
    const search = () => index.listInTurns(where("part = 2"), { after }, new AbortController().signal);
    expect((await Promise.all([search(), search()])).map(pathsOf)).toEqual(
      Array(2).fill(["f0", "f10000", "f15000", "f5000"]),
    );
    expect(Math.max(...perTurn, looks.size)).toBeLessThan(7_000);
    expect(sumBy(perTurn, (count) => count) + looks.size).toBeLessThan(22_000);
  });

  test("a selection too large to hold has each file once", async () => {
    const { files, index } = manyFiles();
    const changed = index.with(["f3"], files.slice(19_000));
    const { signal } = new AbortController();
    const selected = await changed.selectInTurns(where("val < 5"), systemEnvironment, signal);
    expect(pathsOf(selected)).toEqual(pathsOf(files).filter((path) => path !== "f3"));
  });

  test("files that have left are not kept for ever", () => {
    let churned = FileIndex.of();
    for (const each of manyFiles().files) churned = churned.with([...churned.keys()], [each]);
    expect(sumBy(churned.segments(), ({ length }) => length)).toBeLessThan(100);
  });
});
