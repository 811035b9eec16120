import { expect, test } from "vitest";
import { Progress } from "./progress.ts";

function onScreen(isTTY: boolean) {
  const written: string[] = [];
  let [nowMs, pending]: [number, (() => void) | undefined] = [0, undefined];
  const environment = {
    now: () => nowMs,
    uuid: () => "",
    after(delayMs: number, callback: () => void) {
      pending = () => {
        nowMs += delayMs;
        callback();
      };
      return () => {
        pending = undefined;
      };
    },
  };
  const progress = new Progress({ isTTY, write: (text) => written.push(text) }, environment);
  return { written, progress, tick: () => pending?.() };
}

test("long work shows its latest amount, and erases it at the end", () => {
  const { written, progress, tick } = onScreen(true);
  progress.show("Uploading", 0, 8e6);
  progress.show("Uploading", 2e6, 8e6);
  expect(written).toEqual([]);
  tick();
  progress.stop();
  tick();
  expect(written).toEqual(["\r\x1b[KUploading: 2.0 of 8.0 MB (1 s)", "\r\x1b[K"]);
});

test("a pipe gets nothing", () => {
  const { written, progress, tick } = onScreen(false);
  progress.show("Uploading");
  tick();
  progress.stop();
  expect(written).toEqual([]);
});
