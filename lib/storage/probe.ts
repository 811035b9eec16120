import { randomUUID } from "node:crypto";
import { hasReason, type LakegateError, unsupported } from "../errors.ts";
import { codeOf } from "./failure.ts";
import { joinLocation } from "./location.ts";
import { StoreFailure } from "./remote/explain.ts";
import { serviceOf } from "./remote/services.ts";
import type { Storage } from "./storage.ts";

const FEATURE = "storage without conditional writes";
const NO_HARD_LINKS = ["EPERM", "ENOTSUP", "EOPNOTSUPP", "ENOSYS"];

/** Every promise rests on put-if-absent, and a store that lacks it may say nothing and overwrite. So try it. */
export async function probeConditionalWrite(storage: Storage, warehouse: string): Promise<void> {
  const location = joinLocation(warehouse, "_lakegate", `probe-${randomUUID()}`);
  const first = Buffer.from("first");
  const condition = serviceOf(warehouse)?.condition ?? "that a name is taken";
  const refusal = (cause: string): LakegateError =>
    unsupported(FEATURE, `would lose commits, and ${warehouse} ${cause}`);

  // Its answer proves nothing, because `exists` may be the echo of a resent write.
  await storage.create(location, first).catch((error: unknown) => {
    const cause = hasReason(error, "STORAGE_UNAVAILABLE") ? error.cause : undefined;
    if (cause instanceof StoreFailure && cause.statusCode === 501)
      throw refusal(`does not implement ${condition} on PUT`);
    if (NO_HARD_LINKS.includes(codeOf(cause) ?? "") && (cause as NodeJS.ErrnoException).syscall === "link")
      throw refusal("is on a file system without hard links");
    throw error;
  });
  try {
    const second = await storage.create(location, Buffer.from("second"));
    const found = await storage.read(location);
    if (!found) throw refusal("did not return an object that was just written");
    if (second !== "exists" || !first.equals(found))
      throw refusal(`replaced an object that it was told to keep: it ignores ${condition}`);
  } finally {
    await storage.delete(location).catch(() => {});
  }
}
