import { type Command, InvalidArgumentError, Option } from "commander";
import { parseCount } from "../options.ts";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** An option that is also a `LAKEGATE_*` variable. */
export function flag(spec: string, description: string): Option {
  const option = new Option(spec, description);
  return option.env(`LAKEGATE_${option.name().toUpperCase().replaceAll("-", "_")}`);
}

export function countFlag(spec: string, description: string): Option {
  return flag(spec, description).argParser(parseCount);
}

/** It takes a value, since Commander would read a plain switch's variable as true even when it says `false`. */
export function switchFlag(name: string, description: string): Option {
  return flag(`${name} [true|false]`, description)
    .preset("true")
    .argParser((text) => {
      if (/^(true|1|false|0|)$/i.test(text)) return /^(true|1)$/i.test(text);
      throw new InvalidArgumentError("Give true or false.");
    });
}

/** A flag may be repeated; its variable separates the values with commas. */
export function list(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").filter(Boolean)];
}

function notEmpty(text: string): string {
  if (text === "") throw new InvalidArgumentError("Give a path, or a location such as s3://BUCKET/PREFIX.");
  return text;
}

export function storageFlags(): Option[] {
  return [
    flag("--warehouse <location>", "where tables and the registry lie")
      .default("./warehouse")
      .argParser(notEmpty),
    flag("--allow-location <location>", "another place where tables may lie (repeatable)").argParser(list),
    flag("--scratch <folder>", "for spilled rows and the cache (default: the temporary folder)"),
    countFlag("--cache-mb <size>", "disk for copies of remote objects (default: 1024)"),
    countFlag("--memory-limit-mb <size>", "memory for row work, past which it spills (default: 640)"),
  ];
}

export function redisCaFlag(): Option {
  return flag("--redis-ca <file>", "who signs Redis's certificate (default: the public authorities)");
}

export function telemetryFlags(): Option[] {
  return [
    flag("--otlp-endpoint <url>", "where to send traces, as http://127.0.0.1:4318"),
    flag("--log-level <level>", "what to log")
      .choices(["silent", "error", "warn", "info", "debug"])
      .default("info"),
  ];
}

export function addFlags(command: Command, groups: Record<string, readonly Option[]>): Command {
  for (const [heading, options] of Object.entries(groups)) {
    for (const option of options) command.addOption(option.helpGroup(heading));
  }
  return command;
}

/** Resolves at the first SIGINT or SIGTERM. A second one ends the process at once. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    const stop = (): void => {
      for (const name of SIGNALS) process.off(name, stop);
      resolve();
    };
    for (const name of SIGNALS) process.on(name, stop);
  });
}
