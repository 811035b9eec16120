import type { Storage } from "./storage.ts";

/**
 * A conditional write that knows its own echo: whose bytes the object holds afterwards. It is `gone` if it was there
 * and has been deleted since, so that nothing tells whose it was. `bytes` must be unique to the writer.
 */
export async function putIfAbsent(
  storage: Storage,
  location: string,
  bytes: Uint8Array,
): Promise<"ours" | "theirs" | "gone"> {
  if ((await storage.create(location, bytes)) === "created") return "ours";
  const found = await storage.read(location);
  if (!found) return "gone";
  return Buffer.compare(found, bytes) === 0 ? "ours" : "theirs";
}
