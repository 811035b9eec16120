import { parse } from "lossless-json";
import { messageOf } from "../../lib/errors.ts";
import { badFile, type InputFile } from "./file.ts";
import { isObject, MAX_RECORD_CHARACTERS, type Raw, readText, type TextSource } from "./records.ts";

/** One JSON object a line. Numbers keep all their digits. */
export function openJsonLines(input: InputFile, signal: AbortSignal): TextSource {
  return {
    async *records() {
      let line = 0;
      for await (const text of readLines(input, signal)) {
        line++;
        if (text.trim() !== "") yield { line, values: Object.entries(parseObject(input, text, line)) };
      }
    },
  };
}

function parseObject(input: InputFile, text: string, line: number) {
  let cause = "";
  try {
    const value = parse(text) as Raw;
    if (isObject(value)) return value;
  } catch (error) {
    cause = ` (${messageOf(error)})`;
  }
  throw badFile(input.name, `line ${line} is not a JSON object${cause}; write one whole object on each line`);
}

async function* readLines(input: InputFile, signal: AbortSignal): AsyncGenerator<string> {
  let unfinished = "";
  for await (const text of readText(input, signal)) {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    yield* lines;
    if (unfinished.length > MAX_RECORD_CHARACTERS) {
      throw badFile(input.name, `has a line of more than ${MAX_RECORD_CHARACTERS} characters`);
    }
  }
  yield unfinished;
}
