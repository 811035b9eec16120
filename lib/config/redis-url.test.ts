import { expect, test } from "vitest";
import { parseRedisUrl } from "./redis-url.ts";

test.each([
  [
    "redis://cache",
    { hosts: [{ host: "cache", port: 6379 }], usesTls: false, database: 0, password: undefined },
  ],
  [
    "rediss://me:a%2Fb@c@[::1]:7000/3",
    { hosts: [{ host: "::1", port: 7000 }], usesTls: true, database: 3, username: "me", password: "a/b@c" },
  ],
  ["redis://[::1]/", { hosts: [{ host: "::1", port: 6379 }], sentinelName: undefined }],
  [
    "rediss+sentinel://:x@one,two:5000/lake/1",
    {
      hosts: [
        { host: "one", port: 26379 },
        { host: "two", port: 5000 },
      ],
      sentinelName: "lake",
      database: 1,
      username: undefined,
    },
  ],
])("%s", (url, expected) => {
  expect(parseRedisUrl(url)).toMatchObject(expected);
});

test.each([
  "cache:6379",
  "http://:secret@cache",
  "redis://:secret@",
  "redis://:secret@one,two",
  "redis://:secret@cache:99999",
  "redis://:secret@cache/name",
  "redis://:secret@cache?tls=true",
  "redis://:secret%@cache",
  "redis://me:1/secret@cache",
  "redis+sentinel://:secret@one",
])("%s is refused without being repeated", (url) => {
  expect(() => parseRedisUrl(url)).toThrow(/^BAD_REQUEST: --redis is neither(?!.*secret)/);
});
