// Statistics hold numbers of up to 38 digits. These work on the text, at close to the native parser's speed.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d[\d.eE+-]*)/g;
const STRING_OR_PUNCTUATION = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],]/g;

/** Every number becomes a string, so that parsing rounds none. */
export function quoteNumbers(json: string): string {
  return json.replace(STRING_OR_NUMBER, (token, number?: string) => (number ? `"${number}"` : token));
}

/** The text `"name":value` of each member of an object, by name. Empty unless the text is a JSON object. */
export function membersOf(json: string): Map<string, string> {
  const members = new Map<string, string>();
  if (!isObject(json)) return members;
  let depth = 0;
  let open: { name: string; start: number } | undefined;
  for (const { 0: token, index } of json.matchAll(STRING_OR_PUNCTUATION)) {
    if (depth === 1 && token.startsWith('"')) open ??= { name: JSON.parse(token), start: index };
    if (depth === 1 && open && (token === "," || token === "}")) {
      members.set(open.name, json.slice(open.start, index));
      open = undefined;
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return members;
}

function isObject(json: string): boolean {
  try {
    JSON.parse(json);
    return json.trimStart().startsWith("{");
  } catch {
    return false;
  }
}
