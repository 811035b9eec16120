import { createHash } from "node:crypto";

/** The fields in which a resend may differ from the first try. */
const INCIDENTAL = new Set(["table", "tableId", "requestId", "firstSentAt", "writer"]);

/**
 * A fingerprint of a request's content. Fields at their default count as absent, so that it stays the same
 * when a later release adds one. `uploadHash` stands for the bytes in the request, which are only the first.
 */
export function digestOf(request: object, uploadHash?: string): string {
  const words: string[] = [];
  const walk = (value: unknown): void => {
    if (value instanceof Uint8Array)
      words.push(uploadHash ?? createHash("sha256").update(value).digest("hex"));
    else if (typeof value === "string") words.push(JSON.stringify(value));
    else if (typeof value !== "object" || value === null) words.push(String(value));
    else {
      words.push("{");
      for (const [name, inner] of entriesOf(value)) {
        if (value === request && INCIDENTAL.has(name)) continue;
        words.push(JSON.stringify(name));
        walk(inner);
      }
      words.push("}");
    }
  };
  walk(request);
  return createHash("sha256").update(words.join(" ")).digest().subarray(0, 16).toString("base64url");
}

/** A list's items in order, a map's entries sorted, or a message's set fields sorted. */
function entriesOf(value: object): [string, unknown][] {
  const entries = Object.entries(value);
  if (Array.isArray(value)) return entries;
  const given =
    "$typeName" in value
      ? entries.filter(([name, inner]) => name !== "$unknown" && isSet(name, inner))
      : entries;
  return given.sort(([left], [right]) => (left < right ? -1 : 1));
}

/** Version 0 is a version, and `dataChange` is true unless it is set. */
function isSet(name: string, value: unknown): boolean {
  if (typeof value === "object" && value !== null) {
    return value instanceof Uint8Array
      ? value.length > 0
      : Object.values(value).some((inner) => inner !== undefined);
  }
  return name === "dataChange" ? value === false : typeof value === "bigint" || Boolean(value);
}
