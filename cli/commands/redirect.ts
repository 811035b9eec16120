import type { Command } from "commander";

export function registerRedirect(_program: Command): void {}
