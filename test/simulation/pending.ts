import { existsSync } from "node:fs";

/** The rules that only the one engine keeps are in force once it is there. */
export const HAS_ENGINE = existsSync(new URL("../../services/coordinator/engine", import.meta.url));

export function isInForce(violation: string): boolean {
  return HAS_ENGINE || !violation.startsWith("harmless");
}
