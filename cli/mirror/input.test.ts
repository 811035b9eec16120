import { appendFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { systemEnvironment } from "../../lib/environment.ts";
import { temporaryFolder } from "../../test/support/processes.ts";
import { batchesOf } from "./batches.ts";
import { EventInput } from "./input.ts";
import { Positions } from "./positions.ts";
import { type InputEvent, Splitter, START } from "./splitter.ts";

const EVENTS = [{ op: "c", v: 'é}"{\\' }, { op: "d", v: ["😀", {}] }, { op: "u" }];
const lines = (events: object[]): string => events.map((each) => `${JSON.stringify(each)}\n`).join("");

async function opened(content: string | Uint8Array) {
  const path = join(await temporaryFolder(), "events");
  await writeFile(path, content);
  const input = await EventInput.open(path, new AbortController().signal);
  onTestFinished(() => input.close());
  return { path, input };
}

async function unapplied(content: string | Uint8Array, state = "") {
  const positions = new Positions(state, "mirror");
  const found = [];
  for await (const event of positions.unapplied((await opened(content)).input, {}, () => {}))
    found.push({ event: JSON.parse(event.text), state: positions.after(event) });
  return found;
}

test.each([
  ["lines", lines(EVENTS)],
  ["tombstones, blank lines and CRLF", `\n${lines(EVENTS).replaceAll("\n", "\r\nnull\r\n\r\n")}`],
  ["no last line end, after a mark", `\ufeff${lines(EVENTS).trim()}`],
  ["an indented array, after a comment", `# events\n${JSON.stringify(EVENTS, null, 2)}`],
  ["UTF-16", Buffer.from(`\ufeff${lines(EVENTS)}`, "utf16le")],
])("%s: every event is read, and a later run resumes after any", async (_, content) => {
  const found = await unapplied(content);
  expect(found.map(({ event }) => event)).toEqual(EVENTS);
  for (const [index, { state }] of found.entries())
    expect(await unapplied(content, state)).toEqual(found.slice(index + 1));
  const splitter = new Splitter("events", START, "utf-8");
  const byCharacter = [...(typeof content === "string" ? content : content.toString("utf16le"))].flatMap(
    (each) => [...splitter.push(each)],
  );
  expect(byCharacter.map(({ text }) => JSON.parse(text))).toEqual(EVENTS);
});

test("an input is known by its events, and one that has changed is refused", async () => {
  const state = (await unapplied(lines(EVENTS))).at(1)?.state;
  expect((await unapplied(`\n\n${lines(EVENTS)}`, state)).map(({ event }) => event)).toEqual(EVENTS.slice(2));
  const other = await unapplied(lines([{ op: "t" }]), state);
  expect(other).toHaveLength(1);
  expect(await unapplied(lines(EVENTS), other[0]?.state)).toHaveLength(1);
  await expect(unapplied(lines(EVENTS.slice(0, 1)), state)).rejects.toThrow("but is shorter");
  await expect(unapplied(lines(EVENTS.with(1, { op: "r" })), state)).rejects.toThrow(
    "differs from it by line 2",
  );
  await expect(unapplied(`${lines(EVENTS)}{"op":`)).rejects.toThrow("line 4 is cut short");
  await expect(unapplied(`${lines(EVENTS)}id,v\n`)).rejects.toThrow("line 4 is not a JSON object");
  await expect(unapplied(Buffer.from('{"v":"é"}', "latin1"))).rejects.toThrow("is not utf-8 text");
});

test.each(["renamed", "emptied"])(
  "a followed file gives an event once it is whole, and ends when it is %s",
  async (how) => {
    const { path, input } = await opened('{"n":1}\n{"n"');
    const events = input.events(START, true);
    expect((await events.next()).value.text).toBe('{"n":1}');
    const second = events.next();
    await appendFile(path, ":2}\n");
    expect((await second).value.text).toBe('{"n":2}');
    if (how === "renamed") await rename(path, `${path}.1`);
    await writeFile(path, '{"n":3}\n{"n":4}\n{"n":5}\n');
    expect([(await events.next()).done, input.wasReplaced]).toEqual([true, true]);
  },
);

test("neither a full batch nor a pause parts a delete from the insert after it", async () => {
  let now = 0;
  let resume = (): void => {};
  const paused = new Promise<void>((resolve) => {
    resume = resolve;
  });
  async function* events(): AsyncGenerator<InputEvent> {
    for (const op of "cdcddud|c") {
      if (op === "|") await paused;
      else yield { ...START, text: `{"op":"${op}"}` };
    }
  }
  const after = (delayMs: number, callback: () => void) =>
    systemEnvironment.after(0, () => {
      now += delayMs;
      callback();
    });
  const batches = [];
  for await (const batch of batchesOf(
    events(),
    { maxEvents: 2, waitMs: 100 },
    {
      ...systemEnvironment,
      now: () => now,
      after: (delayMs, callback) => {
        // The insert comes while the delete is held back.
        if (delayMs <= 100) return after(delayMs, callback);
        resume();
        return () => {};
      },
    },
  ))
    batches.push(batch.map(({ text }) => JSON.parse(text).op).join(""));
  expect(batches).toEqual(["cdc", "ddu", "dc"]);
});
