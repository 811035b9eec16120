import { expect, test } from "vitest";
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

test("an index can be narrowed to those of some paths that are live", () => {
  expect(pathsOf(index.only(["new", "gone", "low", "never"]).values())).toEqual(["low", "new"]);
});
