import type { Side } from "../duckdb/database.ts";

/** Where a task runs. Its input is plain data, with the type of every column and expression that it meets. */
export function sideFor(input: object): Side {
  const unseen = [input];
  for (let next = unseen.pop(); next; next = unseen.pop()) {
    if ("kind" in next && next.kind === "variant") return "variants";
    for (const part of next instanceof Map ? next.values() : Object.values(next))
      if (typeof part === "object" && part !== null && !ArrayBuffer.isView(part)) unseen.push(part);
  }
  return "main";
}
