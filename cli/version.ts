import { createRequire } from "node:module";

/** The package finds itself by its own name, wherever its code was built to. */
export function packageVersion(): string {
  return createRequire(import.meta.url)("lakegate/package.json").version;
}
