import { LakegateError } from "../errors.ts";
import { confine } from "./location.ts";
import type { ObjectInfo, Storage } from "./storage.ts";

const CHUNK_BYTES = 8 * 2 ** 20;

export interface CopyRoute {
  readonly storage: Storage;
  readonly source: string;
  readonly destination: string;
  readonly signal: AbortSignal;
}

/**
 * Copies one object unless an equal one is there, and reads both sides back. One that has left the source is
 * skipped: a vacuum that began before the copy may still be at work.
 */
export async function copyObject(route: CopyRoute, { name, sizeBytes }: ObjectInfo): Promise<void> {
  const { storage } = route;
  const from = (await confine(storage, route.source, name)).location;
  const to = (await confine(storage, route.destination, name)).location;
  const isCopied = async (): Promise<boolean> => {
    if ((await storage.stat(to))?.sizeBytes !== sizeBytes) return false;
    let offset = 0;
    for await (const chunk of chunksOf(route, from, sizeBytes)) {
      const copy = await storage.read(to, { offset, length: chunk.length });
      if (!copy || Buffer.compare(chunk, copy) !== 0) return false;
      offset += chunk.length;
    }
    return true;
  };
  try {
    if (await isCopied()) return;
    await storage.put(to, chunksOf(route, from, sizeBytes));
    if (await isCopied()) return;
  } catch (error) {
    route.signal.throwIfAborted();
    if (await storage.stat(from)) throw error;
    return;
  }
  throw new LakegateError("STORAGE_UNAVAILABLE", `the copy at ${to} differs from ${from}`);
}

async function* chunksOf(
  { storage, signal }: CopyRoute,
  location: string,
  sizeBytes: number,
): AsyncIterable<Uint8Array> {
  for (let offset = 0; offset < sizeBytes; offset += CHUNK_BYTES) {
    signal.throwIfAborted();
    const length = Math.min(CHUNK_BYTES, sizeBytes - offset);
    const chunk = await storage.read(location, { offset, length });
    if (chunk?.length !== length)
      throw new LakegateError("STORAGE_UNAVAILABLE", `${location} changed while it was read`);
    yield chunk;
  }
}
