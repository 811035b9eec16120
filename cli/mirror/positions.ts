import { z } from "zod";
import { LakegateError } from "../../lib/errors.ts";
import { sha256 } from "../../lib/sha256.ts";
import { decodeOrDamage } from "../../lib/storage/record-chain.ts";
import { HintedError } from "../failure.ts";
import { badFile } from "../input/file.ts";
import { count } from "../output/terminal.ts";
import type { EventInput } from "./input.ts";
import { type InputEvent, START } from "./splitter.ts";

// The writer's state: how far each of the latest inputs has been applied. It holds hashes, and no value of a row.

const MAX_INPUTS = 16;
const whole = z.number().int().nonnegative();

/** An input is known by its `first` event. The rest is of the last one that has committed. */
const positionSchema = z.object({
  first: z.string(),
  last: z.string(),
  offset: whole,
  line: whole,
  events: whole,
});
const stateSchema = z.object({ formatVersion: z.literal(1), inputs: z.array(positionSchema) });

const hashOf = ({ text }: InputEvent): string => sha256(text.replaceAll("\r", ""), "base64url").slice(0, 16);

type Position = z.infer<typeof positionSchema>;

export function positionsIn(state: string, writer: string): Position[] {
  if (state === "") return [];
  const decoded = decodeOrDamage(Buffer.from(state), stateSchema, `the state of the writer ${writer}`);
  if (!(decoded instanceof LakegateError)) return decoded.inputs;
  throw new LakegateError(
    "BAD_REQUEST",
    `the writer ${writer} belongs to another program; name this one with --writer`,
  );
}

export class Positions {
  /** The latest last. */
  #inputs: Position[];
  #first = "";

  constructor(state: string, writer: string) {
    this.#inputs = positionsIn(state, writer);
  }

  /** The state once this event of the present input has committed. */
  after(event: InputEvent): string {
    const { offset, line, events } = event;
    const position = { first: this.#first, last: hashOf(event), offset, line, events };
    this.#inputs = [...this.#inputs.filter(({ first }) => first !== this.#first), position].slice(
      -MAX_INPUTS,
    );
    return JSON.stringify({ formatVersion: 1, inputs: this.#inputs });
  }

  /** The input's events that have not been applied. */
  async *unapplied(
    input: EventInput,
    { follow = false, fromStart = false },
    tell: (text: string) => void,
  ): AsyncGenerator<InputEvent> {
    let events = input.events(START, follow);
    try {
      const head = await events.next();
      if (head.done) return;
      this.#first = hashOf(head.value);
      const position = fromStart ? undefined : this.#inputs.find(({ first }) => first === this.#first);
      if (!position) {
        if (this.#inputs.length > 0 && !fromStart)
          tell(`${input.name} begins with an event that no earlier input did, so all of it is applied`);
        yield head.value;
        return yield* events;
      }
      let last: InputEvent | undefined = head.value;
      const there = input.isFile ? await input.eventAt(position) : undefined;
      if (there && hashOf(there) === position.last) {
        await events.return(undefined);
        events = input.events(there, follow);
        last = (await events.next()).value;
      }
      while (last && last.events < position.events) last = (await events.next()).value;
      if (!last && input.wasReplaced) return;
      const applied = count(position.events + 1, "event");
      if (!last || hashOf(last) !== position.last) {
        const problem = last ? `differs from it by line ${last.line}` : "is shorter";
        throw new HintedError(
          badFile(input.name, `begins like an input of which ${applied} have been applied, but ${problem}`),
          "To apply all of it, add --from-start.",
        );
      }
      tell(`resuming after line ${last.line} of ${input.name}, and ${applied}`);
      yield* events;
    } finally {
      await events.return(undefined);
    }
  }
}
