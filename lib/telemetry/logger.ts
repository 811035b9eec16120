import { destination, type Logger, pino } from "pino";

export type { Logger };

export const LOG_LEVELS = ["silent", "error", "warn", "info", "debug"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** JSON lines on standard error. */
export function createLogger(level: LogLevel): Logger {
  return pino({ level, formatters: { level: (label) => ({ level: label }) } }, destination(2));
}
