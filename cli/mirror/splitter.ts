import { badFile } from "../input/file.ts";
import { lineEndsIn } from "../input/records.ts";

/** With a full batch before it, such an event still fits a request. */
const MAX_EVENT_BYTES = 40 * 2 ** 20;
/** What may stand between events: tombstones, spaces, commas, an array's brackets, comments and code fences. */
const GAP = /(?:[^\S\r]|[,[\]]|\r(?=[^\n])|\r\n|null|[/#`].*(?=[\r\n])){1,1000}/iy;
/** The start of any of these. */
const UNFINISHED_GAP = /^(?:\r|n|nu|nul|[/#`].*)$/i;

/** A place in the input. */
export interface Place {
  /** In bytes. */
  readonly offset: number;
  /** From 1. */
  readonly line: number;
  /** How many events lie before it. */
  readonly events: number;
}

export interface InputEvent extends Place {
  readonly text: string;
}

export const START: Place = { offset: 0, line: 1, events: 0 };

/** Cuts text that comes in pieces into JSON objects: one a line, spread over lines, or in an array. It parses none. */
export class Splitter {
  readonly #name: string;
  readonly #encoding: BufferEncoding;
  #place: Place;
  /** What has come since `#place`. */
  #rest = "";
  #depth = 0;
  #isInString = false;
  #isEscaped = false;
  /** The last character outside a string that was no space. */
  #previous = "";

  constructor(name: string, place: Place, encoding: string) {
    this.#name = name;
    this.#place = place;
    this.#encoding = encoding === "utf-8" ? "utf8" : "utf16le";
  }

  get line(): number {
    return this.#place.line;
  }

  *push(piece: string): Generator<InputEvent> {
    const text = this.#depth > 0 ? piece : this.#rest + piece;
    if (this.#depth === 0) this.#rest = "";
    for (let at = 0; at < text.length; ) {
      if (this.#depth === 0 && text[at] !== "{") {
        GAP.lastIndex = at;
        const gap = GAP.exec(text)?.[0];
        if (gap === undefined) {
          this.#rest = text.slice(at);
          if (UNFINISHED_GAP.test(this.#rest)) break;
          throw this.#refusal("is not a JSON object; write one change event on each line");
        }
        this.#pass(gap, 0);
        at += gap.length;
        continue;
      }
      const end = this.#scan(text, at);
      this.#rest += text.slice(at, end);
      at = end;
      if (this.#depth > 0) break;
      const event = { ...this.#place, text: this.#rest };
      this.#pass(this.#rest, 1);
      this.#rest = "";
      yield event;
    }
    this.#assertFits(this.#rest.length);
  }

  /** Throws if the text has ended inside an event. */
  end(): void {
    if (this.#depth > 0 || /^n/i.test(this.#rest))
      throw this.#refusal("is cut short; a later run takes it up once it is whole");
  }

  /** Goes on to the object's end, or the text's. One that was cut short ends early, for the server to refuse. */
  #scan(text: string, start: number): number {
    for (let at = start; at < text.length; at++) {
      const character = text[at] as string;
      if (this.#isEscaped) this.#isEscaped = false;
      else if (this.#isInString && character !== "\n") {
        this.#isEscaped = character === "\\";
        this.#isInString = character !== '"';
      } else if (
        this.#isInString ||
        (character === "{" && this.#depth > 0 && !":,[".includes(this.#previous))
      ) {
        [this.#depth, this.#isInString] = [0, false];
        return at;
      } else if (character > " ") {
        this.#previous = character;
        this.#isInString = character === '"';
        if (character === "{") this.#depth++;
        else if (character === "}" && --this.#depth === 0) return at + 1;
      }
    }
    return text.length;
  }

  #pass(text: string, passedEvents: number): void {
    const { offset, line, events } = this.#place;
    this.#assertFits(Buffer.byteLength(text));
    this.#place = {
      offset: offset + Buffer.byteLength(text, this.#encoding),
      line: line + lineEndsIn(text),
      events: events + passedEvents,
    };
  }

  #assertFits(bytes: number): void {
    if (bytes > MAX_EVENT_BYTES)
      throw this.#refusal(`is longer than the ${MAX_EVENT_BYTES} bytes that an event may have`);
  }

  #refusal(problem: string): Error {
    return badFile(this.#name, `line ${this.#place.line} ${problem}`);
  }
}
