import { parse } from "lossless-json";
import { messageOf } from "../../lib/errors.ts";
import type { ReadText } from "./decode.ts";
import { badFile, type InputFile } from "./file.ts";
import { Cell, MAX_RECORD_CHARACTERS, type RawObject, type TextSource } from "./records.ts";

/** A string, which stays; a comma before a closing bracket; or a number that Python writes and JSON lacks. */
const LOOSE = /"[^"\\]*(?:\\.[^"\\]*)*"|,(?=\s*[}\]])|NaN|-?Infinity/g;
/** Half of a surrogate pair, which no text that a table can hold has. */
const NUMBER_MARK = "\udfff";

/** JSON objects: one a line, spread over lines, or in one array. Numbers keep all their digits. */
export function openJsonLines(input: InputFile, read: ReadText): TextSource {
  return {
    async *records() {
      const splitter = new ObjectSplitter(input.name);
      for await (const piece of read()) {
        for (const { line, text } of splitter.take(piece)) {
          yield { line, values: Object.entries(parseObject(input.name, text, line)) };
        }
      }
      splitter.end();
    },
  };
}

function parseObject(name: string, text: string, line: number): RawObject {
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
      throw notAnObject(name, line, ` (${messageOf(error)})`);
    }
  }
}

function notAnObject(name: string, line: number, cause = "") {
  return badFile(name, `line ${line} is not a JSON object${cause}; write one whole object on each line`);
}

/** Finds where each outermost object starts and ends, so that a file of any size is parsed an object at a time. */
class ObjectSplitter {
  readonly #name: string;
  #state: "between" | "comment" | "object" | "string" | "escape" = "between";
  #isInArray = false;
  #depth = 0;
  #line = 1;
  #firstLine = 1;
  #previous = "";
  #unfinished = "";

  constructor(name: string) {
    this.#name = name;
  }

  *take(piece: string): Generator<{ line: number; text: string }> {
    let start = 0;
    for (let at = 0; at < piece.length; at++) {
      const wasOutside = this.#depth === 0;
      this.#step(piece[at] as string);
      if (wasOutside) start = at;
      else if (this.#depth === 0) {
        yield { line: this.#firstLine, text: this.#unfinished + piece.slice(start, at + 1) };
        this.#unfinished = "";
      }
    }
    if (this.#depth > 0) this.#unfinished += piece.slice(start);
    if (this.#unfinished.length > MAX_RECORD_CHARACTERS) {
      throw notAnObject(this.#name, this.#firstLine, ` of at most ${MAX_RECORD_CHARACTERS} characters`);
    }
  }

  end(): void {
    if (this.#depth > 0) throw notAnObject(this.#name, this.#firstLine, " (it never ends)");
    if (this.#isInArray) throw badFile(this.#name, "is cut short: its array has no closing bracket");
  }

  #step(character: string): void {
    const isLineEnd = character === "\r" || character === "\n";
    if (isLineEnd && (character === "\r" || this.#previous !== "\r")) this.#line++;
    this.#previous = character;
    switch (this.#state) {
      case "string":
        if (character === '"') this.#state = "object";
        else if (character === "\\") this.#state = "escape";
        else if (isLineEnd) throw notAnObject(this.#name, this.#firstLine, " (a string never ends)");
        return;
      case "escape":
        this.#state = "string";
        return;
      case "object":
        if (character === '"') this.#state = "string";
        else if (character === "{") this.#depth++;
        else if (character === "}" && --this.#depth === 0) this.#state = "between";
        return;
      case "comment":
        if (isLineEnd) this.#state = "between";
        return;
      case "between":
        this.#stepBetween(character);
    }
  }

  #stepBetween(character: string): void {
    if (character === "{") [this.#state, this.#depth, this.#firstLine] = ["object", 1, this.#line];
    else if (character === (this.#isInArray ? "]" : "[")) this.#isInArray = !this.#isInArray;
    else if ("/#`".includes(character)) this.#state = "comment";
    else if (!/[\s,]/.test(character)) throw notAnObject(this.#name, this.#line);
  }
}
