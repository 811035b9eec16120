import { expect, test } from "vitest";
import { pathFromUri } from "../delta/snapshot/paths.ts";
import { TablePaths } from "../iceberg/metadata/paths.ts";
import { normalizeLocation } from "./location.ts";

const AZURE = "abfss://lake@acme.dfs.core.windows.net";

test.each([
  ["S3A://lake/t/", "s3://lake/t"],
  ["wasb://lake@Acme.blob.core.windows.net/T", `${AZURE}/T`],
  ["wasbs://lake@acme/t", `${AZURE}/t`],
  ["abfs://lake@acme.privatelink.dfs.core.windows.net:443/t", `${AZURE}/t`],
  ["https://acme.dfs.core.windows.net/lake/t", `${AZURE}/t`],
  ["wasbs://lake@acme.blob.core.chinacloudapi.cn/t", "abfss://lake@acme.dfs.core.chinacloudapi.cn/t"],
  ["abfs://lake/t", "az://lake/t"],
])("%s is %s", (spelled, normal) => {
  expect([normalizeLocation(spelled), normalizeLocation(normal)]).toEqual([normal, normal]);
});

test.each([
  [`${AZURE}/t`, "wasbs://lake@acme.blob.core.windows.net/t/a/f", "a/f"],
  [`${AZURE}/t`, "az://lake/t/f", "f"],
  ["az://lake/t", `${AZURE}/t/f`, "f"],
  [`${AZURE}/t`, "az://lake/t2/f", `${AZURE}/t2/f`],
  [`${AZURE}/t`, "az://lak/t/f", "az://lak/t/f"],
  [
    `${AZURE}/t`,
    "abfss://lake@other.dfs.core.windows.net/t/f",
    "abfss://lake@other.dfs.core.windows.net/t/f",
  ],
  [`${AZURE}/t`, "/t/f", "/t/f"],
])("in the table %s, %s is %s in both formats", (table, uri, path) => {
  expect(pathFromUri(table, uri)).toBe(path);
  expect(new TablePaths(table, { location: table, properties: {} }).pathOf(uri)).toBe(path);
});

test.each([
  [`${AZURE}/t`, "wasbs://lake@acme.blob.core.windows.net/t", true],
  [`${AZURE}/t`, "abfs://lake/t", true],
  [`${AZURE}/t`, "abfss://lake@other.dfs.core.windows.net/t", false],
])("an Iceberg table at %s that states %s keeps that spelling: %s", (root, location, isKept) => {
  const paths = new TablePaths(root, { location, properties: {} });
  expect([paths.uriOf("f"), paths.relocation.length === 0]).toEqual([
    `${isKept ? location : root}/f`,
    isKept,
  ]);
});
