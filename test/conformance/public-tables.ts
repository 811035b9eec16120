import { realpathSync } from "node:fs";
import { afterAll, beforeAll } from "vitest";
import { Lake } from "../support/lake.ts";

const given = process.env.LAKEGATE_TEST_TABLES;
if (!given) throw new Error("Set LAKEGATE_TEST_TABLES to the folder of public test tables.");

export const PUBLIC_TABLES = realpathSync(given);

/** Starts a server for the file's tests, and gives a function that registers a table and scans it whole. */
export function useScanner(): (
  location: string,
) => Promise<{ parts: Uint8Array[]; metadataLocation: string }> {
  let lake: Lake;
  let count = 0;
  beforeAll(async () => {
    lake = await Lake.start({ allowLocation: [PUBLIC_TABLES] });
  });
  afterAll(() => lake.stop());
  return async (location) => {
    const name = `public.t${++count}`;
    const { table } = await lake.client.tables.registerTable({ table: name, location });
    const parts = [];
    for await (const { parquet } of lake.client.tables.scan({ table: name })) parts.push(parquet);
    return { parts, metadataLocation: table?.metadataLocation ?? "" };
  };
}
