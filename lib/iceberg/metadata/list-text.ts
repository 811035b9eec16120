import { formatJson } from "./json.ts";
import { memoize } from "./memo.ts";

// Snapshots and log entries outlive thousands of commits, each of which writes them all again. So each is
// serialized once, and a list is copied in a few long runs from the last file that held it.

const encodeItem = memoize((item: object) => Buffer.from(`,${formatJson(item)}`));

interface Written {
  readonly items: readonly object[];
  /** Where each item's text starts in `bytes`, and where the last ends. Each has one byte before its JSON. */
  readonly offsets: readonly number[];
  readonly bytes: Buffer;
}

/** By the last item of each list. */
const lastWritten = new WeakMap<object, Written>();

/** A JSON object of `fields`, which must have a member, followed by the lists. Items must never change. */
export function encodeWithLists(fields: object, lists: Readonly<Record<string, readonly object[]>>): Buffer {
  const start = Buffer.from(formatJson(fields).slice(0, -1));
  const parts: Uint8Array[] = [start];
  let size = start.length;
  const add = (text: string): void => {
    parts.push(Buffer.from(text));
    size += Buffer.byteLength(text);
  };
  const placed = Object.entries(lists).map(([key, items]) => {
    add(`,"${key}":${items.length === 0 ? "[" : ""}`);
    const offsets = addItems(parts, items, size);
    size = offsets.at(-1) ?? size;
    add("]");
    return { items, offsets };
  });
  add("}");
  const bytes = Buffer.concat(parts);
  for (const { items, offsets } of placed) {
    const last = items.at(-1);
    if (!last) continue;
    bytes.write("[", offsets[0] ?? 0);
    lastWritten.set(last, { items, offsets, bytes });
  }
  return bytes;
}

/** Adds the items' text to `parts`, and gives their offsets. */
function addItems(parts: Uint8Array[], items: readonly object[], start: number): number[] {
  const key = items.findLast((item) => lastWritten.has(item));
  const earlier = key && lastWritten.get(key);
  if (key) lastWritten.delete(key);
  const offsets = [start];
  let position = start;
  // The earlier first item follows a bracket, and not a comma.
  let next = 1;
  for (let index = 0; index < items.length; ) {
    const item = items[index] as object;
    const first = earlier ? earlier.items.indexOf(item, next) : -1;
    if (!earlier || first < 0) {
      const text = encodeItem(item);
      parts.push(text);
      position += text.length;
      offsets.push(position);
      index++;
      continue;
    }
    const from = earlier.offsets[first] as number;
    for (next = first; index < items.length && earlier.items[next] === items[index]; index++)
      offsets.push(position + (earlier.offsets[++next] as number) - from);
    parts.push(earlier.bytes.subarray(from, earlier.offsets[next]));
    position = offsets.at(-1) as number;
  }
  return offsets;
}
