import { type DestinationStream, destination, type Logger, pino } from "pino";
import { NO_TRACING, type Tracing } from "./tracing.ts";

export type { Logger };

const LOG_LEVELS = ["silent", "error", "warn", "info", "debug"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

const MAX_CAUSES = 4;

/** JSON lines on standard error, each with the ids of the span in which it was written. */
export function createLogger(
  level: LogLevel,
  tracing: Tracing = NO_TRACING,
  output: DestinationStream = destination(2),
): Logger {
  return pino(
    {
      level,
      formatters: { level: (label) => ({ level: label }) },
      mixin: () => tracing.logFields(),
      serializers: { err: (error: unknown) => describeError(error, MAX_CAUSES) },
    },
    output,
  );
}

/** Only these fields are logged. Libraries hang whole commands and requests, passwords included, on errors. */
function describeError(error: unknown, causes: number): object {
  if (!(error instanceof Error)) return { message: withoutPasswords(String(error)) };
  return {
    type: error.name,
    message: withoutPasswords(error.message),
    stack: withoutPasswords(error.stack ?? ""),
    ...(error.cause !== undefined && causes > 0 && { cause: describeError(error.cause, causes - 1) }),
  };
}

function withoutPasswords(text: string): string {
  // In Azure's locations, what precedes the `@` is a container.
  return text.replace(/(?!(?<=abfss):\/\/[\w-]+@):\/\/[^\s/]*@/g, "://***@");
}
