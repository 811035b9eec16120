import { CommanderError } from "commander";
import { LakegateRpcError } from "../clients/typescript/index.ts";
import { LakegateError, messageOf } from "../lib/errors.ts";
import { explainConflict } from "./output/conflict.ts";
import { printable } from "./output/terminal.ts";

/** Arguments that make no sense together. */
export class UsageError extends Error {}

/** A failure, with what the user can do about it. */
export class HintedError extends Error {
  readonly hint: string;
  readonly facts: Readonly<Record<string, string>>;

  constructor(cause: unknown, hint: string, facts: Record<string, string> = {}) {
    super(messageOf(cause), { cause });
    const inner = cause instanceof HintedError ? cause : undefined;
    this.cause = inner ? inner.cause : cause;
    this.hint = inner ? `${inner.hint}\n${hint}` : hint;
    this.facts = { ...inner?.facts, ...facts };
  }
}

/** Tells of a failure on stderr, and gives the exit code: 1 for an error, 2 for wrong usage. */
export function reportFailure(error: unknown, options: { json?: boolean | undefined } = {}): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  // The reader of our output has seen enough, as `head` does.
  if ((error as NodeJS.ErrnoException | undefined)?.code === "EPIPE") return 0;
  const failure = describe(error);
  if (options.json) {
    console.error(JSON.stringify({ error: failure }));
  } else {
    const conflict = failure.code === "ABORTED" ? explainConflict(failure.reason, failure.metadata) : [];
    const lines = [`error: ${failure.message}`, ...conflict, failure.hint ?? []].flat();
    console.error(lines.flatMap((line) => line.split("\n").map(printable)).join("\n"));
  }
  return error instanceof UsageError ? 2 : 1;
}

interface Failure {
  code: string;
  reason: string;
  message: string;
  metadata: Readonly<Record<string, string>>;
  hint?: string;
}

function describe(error: unknown): Failure {
  const message = messageOf(error);
  if (error instanceof HintedError) {
    const inner = describe(error.cause);
    return { ...inner, metadata: { ...inner.metadata, ...error.facts }, hint: error.hint };
  }
  if (error instanceof LakegateRpcError || error instanceof LakegateError) {
    const code = error instanceof LakegateError ? error.status : error.code;
    return { code, reason: error.reason, message, metadata: error.metadata };
  }
  if (error instanceof UsageError)
    return { code: "INVALID_ARGUMENT", reason: "USAGE", message, metadata: {} };
  const code = error instanceof Error && error.name === "AbortError" ? "CANCELLED" : "UNKNOWN";
  return { code, reason: code, message, metadata: {} };
}
