import { join } from "node:path";
import { beforeAll, describe, vi } from "vitest";
import { storageContract } from "../../test/support/storage-contract.ts";
import { BriefCalls } from "./brief-calls.ts";

const onDisk = (folder: string) => ({ warehouse: join(folder, "warehouse"), env: {} });

storageContract("on disk", onDisk);

describe("with every call in the thread pool", () => {
  beforeAll(() => {
    const pooled = vi.spyOn(BriefCalls.prototype, "allowBelow").mockResolvedValue();
    return () => pooled.mockRestore();
  });
  storageContract("on a network's file system", onDisk);
});
