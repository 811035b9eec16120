import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { toJsonText } from "./rows.ts";

const KEPT_LOG_CHARACTERS = 8000;

export const projectPath = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));

interface Waiter {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

/**
 * A Python process that runs snippets in order. It starts on first use, keeps Node alive only while a
 * reply is due, and ends when its input does.
 */
export class PythonWorker {
  readonly #options: { venv: string; script: string; install: string; env?: NodeJS.ProcessEnv };
  readonly #waiters: Waiter[] = [];
  #child: ChildProcessWithoutNullStreams | undefined;

  constructor(options: { venv: string; script: string; install: string; env?: NodeJS.ProcessEnv }) {
    this.#options = options;
  }

  run<T>(code: string, args?: unknown): Promise<T> {
    const request = `${toJsonText({ code, args })}\n`;
    this.#child ??= this.#start();
    this.#child.stdin.write(request);
    this.#child.ref();
    return new Promise((resolve, reject) => this.#waiters.push({ resolve, reject }));
  }

  async stop(): Promise<void> {
    const child = this.#child;
    if (!child) return;
    child.ref();
    await new Promise((resolve) => child.once("exit", resolve).stdin.end());
  }

  #start(): ChildProcessWithoutNullStreams {
    const { venv, script, install, env } = this.#options;
    const child = spawn(projectPath(`.tools/${venv}/bin/python`), [projectPath(`test/python/${script}`)], {
      env: { ...process.env, TZ: "UTC", AWS_EC2_METADATA_DISABLED: "true", ...env },
    });
    let log = "";
    const fail = (cause: string) => {
      if (this.#child !== child) return;
      this.#child = undefined;
      for (const waiter of this.#waiters.splice(0)) waiter.reject(new Error(`${script} ${cause}\n${log}`));
    };
    child.on("error", (error) => fail(`did not start (${error.message}). Run ${install}.`));
    child.on("exit", (code, signal) => fail(`ended with ${signal ?? code}`));
    child.stdin.on("error", (error) => fail(`stopped reading (${error.message})`));
    child.stderr.on("data", (text) => {
      log = (log + text).slice(-KEPT_LOG_CHARACTERS);
    });
    createInterface(child.stdout).on("line", (line) => {
      const reply = JSON.parse(line);
      const waiter = this.#waiters.shift();
      if (this.#waiters.length === 0 && !child.stdin.writableEnded) child.unref();
      if ("error" in reply) waiter?.reject(new Error(reply.error));
      else waiter?.resolve(reply.result);
    });
    for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as Socket).unref();
    return child;
  }
}
