import { expect, test } from "vitest";
import { decodeRecord } from "../../../../lib/storage/record-chain.ts";
import { loadFile, storeFile } from "../../../../lib/table/stored-file.ts";
import { contentSchema } from "./content.ts";
import { recordSchema } from "./record.ts";

// Records of format 1 lie in tables, so every release must read these texts as they are.

const RECORD = `{"formatVersion":1,"nonce":"n","tableId":"t","name":"job","generation":1,"fence":2,"isDropped":false,
"keyColumns":["id"],"position":{"epoch":1,"state":"s","phase":"backfill","dedupInserts":true,"chunks":["a"]},
"receipts":[{"epoch":1,"id":"1-a","digest":"d","version":"9007199254740993"}],
"prepared":[{"epoch":2,"id":"2-b","digest":"e","state":"t","chunk":"b","overlapContinues":false,"preparedMs":5,"reservedUntilMs":6}],
"parts":[{"epoch":3,"id":"2-c","digest":"f","name":"task"}],"decision":{"id":"x","afterVersion":"7","isWithdrawn":false}}`;

const FILE = `{"path":"p.parquet","sizeBytes":9,"rowCount":2,"partition":[{"name":"p","value":null},{"name":"q","value":"s"}],
"columns":[{"id":1,"min":"i-9007199254740993","max":"i4","nullCount":0},{"id":2,"min":"f-0","max":"fInfinity","nanCount":1},
{"id":3,"min":"x","max":"x00ff"},{"id":4,"min":false,"max":true}]}`;

const CONTENT = `{"formatVersion":1,"definition":"h","operation":"merge","added":[${FILE}],"ownPaths":["p.parquet"],
"counts":{"rowsInserted":1,"rowsUpdated":1,"rowsDeleted":0},"deletesSkipped":1,
"keys":{"columns":[{"id":1,"name":"id"}],"files":[${FILE}],"areEqualityDeletes":true},
"transaction":{"readVersion":"3","isolation":"serializable","mode":"merge-on-read","removed":["a.parquet"],
"reads":{"predicates":["id = 1"],"keySets":[{"columns":["id"],"path":"k","encoding":"arrow","nullsMatch":false}],"partitionsOf":1},
"thinned":[{"path":"b.parquet","positions":"OjAAAAAAAAA="}]}}`;

test.each([
  ["a writer's record", RECORD, recordSchema, 2],
  ["an epoch's content", CONTENT, contentSchema, 4],
])("%s of format 1 is read whole, and a later format is refused by name", (_, text, schema, unknown) => {
  expect(decodeRecord(Buffer.from(text), schema, "here")).toEqual(JSON.parse(text));
  const later = Buffer.from(text.replace('"formatVersion":1', `"formatVersion":${unknown}`));
  expect(() => decodeRecord(later, schema, "here")).toThrow(/^UNSUPPORTED_FEATURE: the format version/);
});

test("a stored file keeps its values exactly", () => {
  const spec = { id: 0, fields: [{ name: "p" }, { name: "q" }] };
  const file = loadFile(JSON.parse(FILE), spec);
  expect(file.partition.values).toEqual([null, ""]);
  expect([...file.columns.values()].map(({ min, max }) => [min, max])).toEqual([
    [-9007199254740993n, 4n],
    [-0, Infinity],
    [new Uint8Array(), Uint8Array.of(0, 255)],
    [false, true],
  ]);
  expect(storeFile(file)).toEqual(JSON.parse(FILE));
});
