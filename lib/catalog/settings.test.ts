import { expect, test } from "vitest";
import { LocalStorage } from "../storage/local.ts";
import { openCatalogs } from "./open.ts";
import { parseCatalog } from "./settings.ts";

test("options come from the URL, and secrets from variables", () => {
  const env = {
    LAKEGATE_CATALOG_EU_1_TOKEN: "s3cret",
    LAKEGATE_CATALOG_EU_1_WAREHOUSE: "outranked",
    LAKEGATE_CATALOG_EU_1_HEADERS: "X-Key: a: b\r\n\r\nX-More:c",
  };
  expect(
    parseCatalog("eu_1=rest+https://host:8/api?warehouse=arn:aws:s3tables:a/b&header.X-Realm=r", env),
  ).toMatchObject({
    name: "eu_1",
    kind: "rest",
    url: "https://host:8/api",
    options: { token: "s3cret", warehouse: "arn:aws:s3tables:a/b" },
    headers: { "X-Key": "a: b", "X-More": "c", "X-Realm": "r" },
  });
  expect(parseCatalog("g=glue://eu-west-1?catalog-id=12", {})).toMatchObject({
    kind: "glue",
    options: { "catalog-id": "12" },
  });
  expect(parseCatalog("h=thrift://[::1]:9083", {})).toMatchObject({
    kind: "hive",
    url: "thrift://[::1]:9083",
  });
});

test.each([
  ["glue://eu-west-1", /NAME=URL/],
  ["a-b=glue://eu-west-1", /letters, digits and underscores/],
  ["a=https://host", /must be one of glue:/],
  ["a=rest+https://me:s3cret@host", /without a user or password/],
  ["a=thrift://host:port", /must be one of/],
  ["a=rest+https://host?token=s3cret", /from LAKEGATE_CATALOG_A_TOKEN/],
  ["a=glue://eu-west-1?warehouse=s3cret", /no option warehouse; it has catalog-id/],
  ["a=rest+https://host?header.X=s3cret%0Ax", /header that HTTP does not allow/],
  ["a=thrift://host?tls=yes", /true or false as its tls/],
  ["a=rest+https://host?sigv4=glue", /needs the option region/],
  ["twice=thrift://host", /two catalogs are named twice/],
])("%s is refused, and no secret is repeated", async (text, cause) => {
  const open = async () =>
    openCatalogs(
      ["twice=thrift://host", text].map((each) => parseCatalog(each, {})),
      { storage: new LocalStorage(), env: {} },
    );
  const error = await open().catch((thrown) => thrown);
  expect(error).toMatchObject({ reason: "BAD_REQUEST", message: expect.stringMatching(cause) });
  expect(error.message).not.toContain("s3cret");
});
