import { randomBytes, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { inspect } from "node:util";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { type OpenStorage, openStorage } from "../../../lib/storage/open.ts";
import type { Storage } from "../../../lib/storage/storage.ts";
import { cutsBodyOff, losesReply, type Rule } from "../../support/front.ts";
import { DELTA_COPY, ICEBERG_POSITIONS, Lake, type TestTable } from "../../support/lake.ts";
import { NOTHING_OLD, vacuum } from "../../support/lifecycle.ts";
import { python, type Row } from "../../support/python.ts";
import type { TestStore } from "./store.ts";

export const open = (warehouse: string, env: Record<string, string>, locations: string[] = []) =>
  openStorage({ warehouse, locations, env });

/** The message with which the start is refused. Nothing about the error holds one of the `secrets`. */
export async function refusedStart(
  start: Promise<OpenStorage>,
  secrets: readonly string[] = [],
): Promise<string> {
  const error = await start.then(
    ({ close }) => close().then(() => expect.fail("it started")),
    (thrown) => thrown,
  );
  for (const secret of secrets)
    expect(inspect(error, { depth: null, showHidden: true })).not.toContain(secret);
  return error.message;
}

/** A server on the store until the test ends, and the storage that it uses. */
export async function lakeOn({ root, env }: TestStore, warehouse = `${root}/${randomUUID()}`, more = {}) {
  const lake = await Lake.start({ warehouse, env, ...more });
  onTestFinished(() => lake.stop());
  const { storage, close } = await open(warehouse, env);
  onTestFinished(close);
  return { lake, storage };
}

/** What the requests look like that decide a conditional write, fetch bytes, and send the second part of an object. */
export interface Requests {
  readonly create: RegExp;
  readonly read: RegExp;
  readonly part?: RegExp;
}

export function faultSuite(service: string, store: () => TestStore, requests: Requests): void {
  describe("with faults in between", () => {
    const busy: Rule = () => ({ status: 503 });
    let [opened, storage, root]: [OpenStorage?, Storage?, string?] = [];
    const inject = (matches: RegExp, ...rules: Rule[]) => store().front.once(matches, ...rules);
    const borrowed = async (location: string) => {
      const copy = await storage.borrow(location);
      return readFile(copy.path).finally(copy.release);
    };
    beforeAll(async () => {
      opened = await open(store().root, store().env);
      storage = opened.storage;
    });
    beforeEach(() => {
      root = `${store().root}/${randomUUID()}`;
      return () => expect(store().front.faults.splice(0), "faults that met no request").toEqual([]);
    });
    afterAll(() => opened.close());

    test("a conditional write whose reply is lost is resent, and hears that it exists", async () => {
      inject(requests.create, losesReply);
      expect(await storage.create(`${root}/a`, Buffer.from("mine"))).toBe("exists");
      expect(String(await storage.read(`${root}/a`))).toBe("mine");
    });

    test("a replacement whose reply is lost succeeds", async () => {
      await storage.put(`${root}/a`, Buffer.from("old"));
      inject(requests.create, losesReply);
      await storage.put(`${root}/a`, Buffer.from("new"));
      expect(String(await storage.read(`${root}/a`))).toBe("new");
    });

    test("throttling decides nothing, and is retried", async () => {
      inject(
        requests.create,
        busy,
        () => ({ status: 429 }),
        () => ({ status: 500 }),
      );
      expect(await storage.create(`${root}/a`, Buffer.from("mine"))).toBe("created");
    });

    test.each(["read", "stat", "list", "borrow"])(
      "throttling that lasts fails a %s, and is no absence",
      async (call) => {
        inject(/./, ...Array(6).fill(busy));
        await expect(storage[call](`${root}/a`)).rejects.toThrow(
          new RegExp(`^STORAGE_UNAVAILABLE: could not \\w+ \\S+: ${service}: HTTP 503`),
        );
      },
    );

    test.each(["read", "stat", "list", "borrow"])(
      "a proxy's own 404 fails a %s, and is no absence",
      async (call) => {
        inject(/./, () => ({
          status: 404,
          headers: { "content-type": "text/html" },
          body: "<p>No route</p>",
        }));
        await expect(storage[call](`${root}/a`)).rejects.toThrow(new RegExp(`${service}: HTTP 404`));
      },
    );

    test("a body that is cut off is fetched again", async () => {
      const content = randomBytes(200_000);
      await storage.put(`${root}/a`, content);
      inject(requests.read, cutsBodyOff);
      expect(content.equals(await storage.read(`${root}/a`))).toBe(true);
      inject(requests.read, cutsBodyOff);
      expect(content.equals(await borrowed(`${root}/a`))).toBe(true);
    });

    test("an object that is replaced during its download is not a mix of both", async () => {
      const [older, newer] = [randomBytes(9 * 2 ** 20), randomBytes(9 * 2 ** 20)];
      await storage.put(`${root}/a`, older);
      let firstPart: Promise<unknown>;
      inject(
        requests.read,
        ({ forward }) => {
          firstPart = forward();
          return firstPart;
        },
        async () => void (await firstPart.then(() => storage.put(`${root}/a`, newer))),
      );
      expect(newer.equals(await borrowed(`${root}/a`))).toBe(true);
    });

    test("a store that falls silent is asked again", async () => {
      await storage.put(`${root}/a`, Buffer.from("here"));
      inject(requests.read, () => new Promise(() => {}));
      expect(String(await storage.read(`${root}/a`))).toBe("here");
    });

    if (!requests.part) return;
    test("a part that fails is sent again alone, and one that is refused leaves no object", async () => {
      const content = randomBytes(17 * 2 ** 20);
      store().front.seen.length = 0;
      inject(requests.part, () => undefined, busy);
      await storage.put(`${root}/a`, content);
      expect(store().front.seen.filter((line) => requests.part.test(line))).toHaveLength(4);
      expect(content.equals(await storage.read(`${root}/a`))).toBe(true);
      inject(
        requests.part,
        () => undefined,
        () => ({ status: 403 }),
      );
      await expect(storage.put(`${root}/b`, content)).rejects.toThrow(/HTTP 403.*a right is missing/);
      expect(await storage.stat(`${root}/b`)).toBeUndefined();
    });
  });
}

/** Commits a file of two rows under a URI, as another engine spelled it. */
export type AddFile = (table: TestTable, uri: string, sizeBytes: number) => Promise<unknown>;

export const PYICEBERG_ADDS = `
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
with t.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
    file = DataFile.from_args(content=DataFileContent.DATA, file_path=args["path"], partition=Record(),
                              file_format=FileFormat.PARQUET, record_count=2, file_size_in_bytes=args["size"])
    file.spec_id = 0
    append.append_data_file(file)`;

/** `origins` are other spellings of the store's root. `aliases` are those that only a table's own files may have. */
export function spellingSuite(
  store: () => TestStore,
  origins: () => string[],
  addToIceberg: AddFile,
  aliases = (): string[] => [],
): void {
  test.each([DELTA_COPY, ICEBERG_POSITIONS])(
    "$name: a file under any spelling is read, changed, and kept by vacuum",
    async (variant) => {
      const { lake, storage } = await lakeOn(store());
      const table = await lake.table(variant);
      const addToDelta: AddFile = async (_, path, size) => {
        const add = { path, size, partitionValues: {}, modificationTime: Date.now(), dataChange: true };
        const name = String(
          (await storage.list(`${table.location}/_delta_log`, { prefix: "0" })).filter((each) =>
            each.name.endsWith(".json"),
          ).length,
        ).padStart(20, "0");
        await storage.create(
          `${table.location}/_delta_log/${name}.json`,
          Buffer.from(JSON.stringify({ add })),
        );
      };
      const expected: Row[] = [];
      for (const [index, origin] of [...origins(), ...aliases()].entries()) {
        const location = `${table.location}/data/${index}.parquet`;
        const bytes = await python.parquetBytes(table.schema, [
          [index, "kept"],
          [index, "deleted"],
        ]);
        await storage.put(location, bytes);
        const add = variant.format === "delta" ? addToDelta : addToIceberg;
        await add(table, location.replace(store().root, origin), bytes.length);
        expected.push([index, "kept"]);
      }
      await storage.put(`${table.location}/data/orphan.parquet`, Buffer.from("x"));
      expect((await vacuum(table, NOTHING_OLD)).paths).toEqual(["data/orphan.parquet"]);
      await table.delete("v = 'deleted'");
      await vacuum(table, NOTHING_OLD);
      await lake.restart();
      expect(await table.scan()).toEqual(expected);
    },
  );

  test("a table is registered under any spelling, and is then the same table", async () => {
    const { lake } = await lakeOn(store());
    const table = await lake.table(DELTA_COPY, [[[1, "a"]]]);
    for (const origin of origins().filter(Boolean)) {
      await lake.client.tables.dropTable({ table: table.name });
      await lake.client.tables.registerTable({
        table: table.name,
        location: table.location.replace(store().root, origin),
      });
      expect((await table.describe()).location).toBe(table.location);
    }
    expect(await table.scan()).toEqual([[1, "a"]]);
  });
}
