import { describe } from "vitest";
import { testCommitter } from "../../test/support/committer-contract.ts";
import { deltaLog, ownCatalog, restCatalog } from "../../test/support/committers.ts";

// The catalogs that need a server of their own meet the same contract in test/catalogs.

describe("Delta's log", () => testCommitter(deltaLog, /the reply was lost/));
describe("Lakegate's own Iceberg catalog", () => testCommitter(ownCatalog, /the reply was lost/));
describe("an Iceberg REST catalog", () =>
  testCommitter(restCatalog, /could not reach/, { isThrottled: true }));
