import { type Timestamp, timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import { count } from "../../lib/words.ts";

export { count };

const ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Text that cannot move the cursor, break the line or reorder it. The escapes are JSON's, so JSON stays JSON. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu,
    (character) => ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Writes to stdout, and waits for a slow reader. */
export function print(data: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error) => (error ? reject(error) : resolve()));
  });
}

export function printLines(lines: readonly string[]): Promise<void> {
  return print(joinLines(lines.map(printable)));
}

export function joinLines(lines: readonly string[]): string {
  return lines.map((line) => `${line}\n`).join("");
}

export function describeFiles(files: bigint, bytes: bigint): string {
  return `${count(files, "file")} (${count(bytes, "byte")})`;
}

/** How long ago that was, in whole seconds. */
export function formatAge(time: Timestamp | undefined): string {
  return time ? `${Math.max(0, Math.round((Date.now() - timestampMs(time)) / 1000))} s` : "";
}

export function formatInstant(time: Timestamp | undefined): string {
  return time
    ? timestampDate(time)
        .toISOString()
        .replace("T", " ")
        .replace(/\.\d+Z$/, "")
    : "";
}
