import { existsSync } from "node:fs";
import type { Front } from "../../support/front.ts";
import { projectPath } from "../../support/worker.ts";

/** A store's server on loopback, behind a front. */
export interface TestStore {
  /** An empty place, in its normal spelling. */
  readonly root: string;
  /** With these, Lakegate reaches it through the front. */
  readonly env: Record<string, string>;
  readonly front: Front;
  stop(): Promise<void>;
}

/** Something that scripts/install-stores.sh installs. */
export function installed(path: string): string {
  const found = projectPath(`.tools/stores/${path}`);
  if (!existsSync(found)) throw new Error(`${path} is not installed. Run: bash scripts/install-stores.sh`);
  return found;
}
