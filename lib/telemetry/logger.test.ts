import { expect, test } from "vitest";
import { createLogger } from "./logger.ts";
import { NO_TRACING } from "./tracing.ts";

test("an error is logged with its causes, and without what a library hung on it or a URL's password", () => {
  const lines: string[] = [];
  const logger = createLogger("info", NO_TRACING, { write: (line) => lines.push(line) });
  const cause = Object.assign(new Error("cannot reach redis://me:secret@cache/0"), {
    command: { name: "auth", args: ["secret"] },
  });
  logger.error({ err: new Error("the start failed", { cause }) }, "stopping");
  expect(JSON.parse(lines[0])).toMatchObject({
    level: "error",
    err: { message: "the start failed", cause: { message: "cannot reach redis://***@cache/0" } },
  });
  expect(lines[0]).not.toContain("secret");
});

test("an Azure container is not taken for a password", () => {
  const lines: string[] = [];
  const location = "abfss://lake@acme.dfs.core.windows.net/t";
  createLogger("info", NO_TRACING, { write: (line) => lines.push(line) }).error({ err: location });
  expect(JSON.parse(lines[0]).err.message).toBe(location);
});
