import { parse } from "lossless-json";
import { messageOf } from "../../lib/errors.ts";
import type { Run } from "../run.ts";
import { readText } from "./decode.ts";
import { badFile, type InputFile } from "./file.ts";
import { Cell, lineEndsIn, MAX_RECORD_CHARACTERS, type RawObject, type TextRecord } from "./records.ts";

/** What may stand between objects: spaces, commas, an array's brackets, comments and code fences. */
const GAP = /^(?:[\s,[\]]+|[/#`].*)*/;
/** A string, which stays; a comma before a closing bracket; or a number that Python writes and JSON lacks. */
const LOOSE = /"[^"\\]*(?:\\.[^"\\]*)*"|,(?=\s*[}\]])|NaN|-?Infinity/g;
/** Half of a surrogate pair, which no text that a table can hold has. */
const NUMBER_MARK = "\udfff";

/** JSON objects: one a line, spread over lines, or in one array. Each is parsed alone, so a file may have any size. */
export async function* readJsonLines(run: Run, input: InputFile): AsyncGenerator<TextRecord> {
  let [rest, line, openArrays] = ["", 1, 0];
  const notAnObject = (cause: string) =>
    badFile(input.name, `line ${line} is not a JSON object${cause}; write one whole object on each line`);
  const skip = (gap: string): void => {
    line += lineEndsIn(gap);
    for (const [token] of gap.matchAll(/[[\]]|[/#`].*/g))
      openArrays += Number(token === "[") - Number(token === "]");
    rest = rest.slice(gap.length);
  };
  function* takeObjects(): Generator<TextRecord> {
    for (let gap = gapAt(rest); gap !== rest; gap = gapAt(rest)) {
      skip(gap);
      if (rest[0] !== "{") throw notAnObject("");
      const text = objectAt(rest);
      if (text === undefined) break;
      yield { line, values: Object.entries(parseObject(text, notAnObject)) };
      line += lineEndsIn(text);
      rest = rest.slice(text.length);
    }
    if (rest.length > MAX_RECORD_CHARACTERS)
      throw notAnObject(` of at most ${MAX_RECORD_CHARACTERS} characters`);
  }
  let leftOver = 0;
  for await (const piece of readText(run, input)) {
    rest += piece;
    // An unfinished object is scanned again from its start, so only once its text has doubled.
    if (rest.length < Math.min(2 * leftOver, MAX_RECORD_CHARACTERS)) continue;
    yield* takeObjects();
    leftOver = rest.length;
  }
  yield* takeObjects();
  skip(gapAt(rest));
  if (rest) throw notAnObject(" (it never ends)");
  if (openArrays !== 0) throw badFile(input.name, "is cut short: its array lacks a bracket");
}

const gapAt = (text: string): string => GAP.exec(text)?.[0] ?? "";

/** Undefined if the object goes on in the next piece. A line end in a string ends it, for the parser to refuse. */
function objectAt(text: string): string | undefined {
  for (let at = 0, depth = 0, isInString = false; at < text.length; at++) {
    const character = text[at];
    if (character === "\\") at++;
    else if (character === '"') isInString = !isInString;
    else if (!isInString && character === "{") depth++;
    else if (isInString ? character === "\n" : character === "}" && --depth === 0)
      return text.slice(0, at + 1);
  }
  return undefined;
}

function parseObject(text: string, refusal: (cause: string) => Error): RawObject {
  try {
    return parse(text) as RawObject;
  } catch (error) {
    const strict = text.replace(LOOSE, (token) =>
      token[0] === '"' ? token : token === "," ? "" : `"${NUMBER_MARK}${token}"`,
    );
    try {
      return parse(strict, (_, value) =>
        typeof value === "string" && value.startsWith(NUMBER_MARK) ? new Cell(value.slice(1)) : value,
      ) as RawObject;
    } catch {
      throw refusal(` (${messageOf(error)})`);
    }
  }
}
