import { expect, onTestFinished, test, vi } from "vitest";
import { temporaryFolder } from "../../../test/support/processes.ts";
import { openStorage } from "../open.ts";

const loaded = vi.hoisted(() => [] as string[]);
vi.mock("@aws-sdk/client-s3", () => ({ S3: loaded.push("S3") }));
vi.mock("@azure/storage-blob", () => ({ BlobServiceClient: loaded.push("Azure") }));
vi.mock("@googleapis/storage", () => {
  loaded.push("Google");
  return { storage: () => ({}) };
});

test("an SDK is loaded only when a location names its service", async () => {
  const warehouse = await temporaryFolder();
  for (const [locations, expected] of [
    [[], []],
    [["gs://lake/t"], ["Google"]],
  ]) {
    const { close } = await openStorage({
      warehouse,
      locations,
      env: { STORAGE_EMULATOR_HOST: "127.0.0.1:1" },
    });
    onTestFinished(close);
    expect(loaded).toEqual(expected);
  }
});
