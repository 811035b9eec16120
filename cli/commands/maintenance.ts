import type { Command } from "commander";

export function registerMaintenance(_program: Command): void {}
