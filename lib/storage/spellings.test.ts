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
  ["gcs://lake/t", "gs://lake/t"],
  ["hdfs://nn:8020//t", "hdfs://nn/t"],
  ["hdfs://nn:18020/t", "hdfs://nn:18020/t"],
  ["hdfs:/t", "hdfs:///t"],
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
  ["hdfs://lake/t", "/t/f", "f"],
  ["hdfs://lake/t", "hdfs:/t/a//f", "a/f"],
  ["hdfs://lake/t", "hdfs://nn1:9000/t/f", "f"],
  ["hdfs://lake/t", "viewfs://all/t/f", "f"],
  ["hdfs://lake/t", "/t2/f", "hdfs://lake/t2/f"],
  ["hdfs://lake/t", "hdfs://pond/t2/f", "hdfs://pond/t2/f"],
  ["hdfs://lake/t", "s3://lake/t/f", "s3://lake/t/f"],
])("in the table %s, %s is %s in both formats", (table, uri, path) => {
  expect(pathFromUri(table, uri)).toBe(path);
  expect(new TablePaths(table, { location: table, properties: {} }).pathOf(uri)).toBe(path);
});

test.each([
  [`${AZURE}/t`, "wasbs://lake@acme.blob.core.windows.net/t", true],
  [`${AZURE}/t`, "abfs://lake/t", true],
  [`${AZURE}/t`, "abfss://lake@other.dfs.core.windows.net/t", false],
  ["hdfs://lake/t", "/t", true],
  ["hdfs://lake/t", "hdfs://lake:8020/t", true],
  ["hdfs://lake/t", "hdfs://pond/t/", false],
  ["hdfs://lake/t", "file:/t", false],
])("an Iceberg table at %s that states %s keeps that spelling: %s", (root, location, isKept) => {
  const paths = new TablePaths(root, { location, properties: {} });
  expect([paths.uriOf("f"), paths.relocation.length === 0]).toEqual([
    `${isKept ? location : root}/f`,
    isKept,
  ]);
});
