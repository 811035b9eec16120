import { expect, test } from "vitest";
import { runProgram } from "../support/programs.ts";

test.concurrent.each(["tarball", "git"])(
  "installed from %s, the server, the demo and the client work",
  async (way) => {
    expect(await runProgram("bash", ["scripts/check-package.sh", way])).toContain(`installed from ${way}`);
  },
);
