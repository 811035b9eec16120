import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { deferred } from "../../lib/deferred.ts";
import { Database } from "../../lib/duckdb/database.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { parseSchema } from "../../lib/expression/ddl.ts";
import { NO_ROWS } from "../../lib/tasks/rows.ts";
import { Rewriter } from "./rewriter.ts";

let database: Database;
beforeAll(async () => {
  database = await Database.open({ allowedFolders: [], threads: 3 });
});
afterAll(() => database.close());

const OUT_OF_MEMORY = new Error("Out of Memory Error: failed to pin block");

/** A rewriter whose tasks each stop where they open their file, until the test makes that fail. */
function stalled(columns: number) {
  const opening = new Map<string, ReturnType<typeof deferred>>();
  const storage = {
    canonical: async (location) => location,
    borrow: (location) => opening.set(location, deferred()).get(location).promise,
  };
  const rewriter = new Rewriter({
    storage,
    database,
    environment: systemEnvironment,
    stagingFolder: "/staging",
  });
  const fields = parseSchema(Array.from({ length: columns }, (_, at) => `c${at} int`).join(", "));
  const reached = (path: string) => vi.waitUntil(() => opening.get(`/t/${path}`), { timeout: 60_000 });
  return {
    reached,
    hasReached: (path: string) => opening.has(`/t/${path}`),
    async fail(path: string, error: Error) {
      const { reject } = await reached(path);
      opening.delete(`/t/${path}`);
      reject(error);
    },
    rewrite(path: string, sizeBytes = 2 ** 27) {
      const files = [{ file: { path, sizeBytes, deletes: [] } }];
      const input = { layout: { location: "/t", fields }, files, rows: NO_ROWS, origins: [] };
      return rewriter.run("rewrite", input, new AbortController().signal).catch(({ detail }) => detail);
    },
  };
}

test("tasks that run out of memory together each run once more, one after the other", async () => {
  const { rewrite, reached, hasReached, fail } = stalled(2);
  const [first, second] = [rewrite("a"), rewrite("b")];
  await reached("b");
  await fail("a", OUT_OF_MEMORY);
  const meanwhile = rewrite("x");
  await fail("x", new Error("ended"));
  expect([await meanwhile, hasReached("a")]).toEqual(["ended", false]);
  await fail("b", OUT_OF_MEMORY);
  await reached("a");
  const bystander = rewrite("c");
  await fail("c", new Error("its only try"));
  expect([await bystander, hasReached("b")]).toEqual(["its only try", false]);
  await fail("a", OUT_OF_MEMORY);
  await fail("b", new Error("its second try"));
  expect([await first, await second]).toEqual([
    "the rows need more memory than a rewriter has: see --memory-limit-mb",
    "its second try",
  ]);
});

const query = (sql: string) =>
  database.session(async ({ connection }) => (await connection.runAndReadAll(sql)).getRows());

test.each([2, 1_200])(
  "a lone task of %i columns that runs out of memory runs once more, on one thread",
  async (columns) => {
    const { rewrite, reached, fail } = stalled(columns);
    const threads = async () => Number((await query("SELECT current_setting('threads')"))[0][0]);
    const only = rewrite("a");
    await reached("a");
    expect(await threads()).toBe(3);
    await fail("a", OUT_OF_MEMORY);
    await reached("a");
    expect(await threads()).toBe(1);
    await fail("a", OUT_OF_MEMORY);
    expect(await only).toContain("more memory");
    expect(await threads()).toBe(3);
  },
);

test.each(["memory_limit = '9GB'", "allowed_configs = ['memory_limit']", "lock_configuration = false"])(
  "no other setting than the threads is unlocked: %s",
  (setting) => expect(query(`SET ${setting}`)).rejects.toThrow(/locked/),
);

test("large rewrites of a very wide table take turns, and a small one passes them", async () => {
  const { rewrite, reached, hasReached, fail } = stalled(1_200);
  const tasks = [rewrite("a"), rewrite("b"), rewrite("small", 1_000)];
  await reached("a");
  await fail("small", new Error("ended"));
  await tasks[2];
  expect(hasReached("b")).toBe(false);
  await fail("a", new Error("ended"));
  await fail("b", new Error("ended"));
  expect(await Promise.all(tasks)).toEqual(["ended", "ended", "ended"]);
});
