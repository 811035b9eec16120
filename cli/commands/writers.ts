import type { Command } from "commander";

export function registerWriters(_program: Command): void {}
