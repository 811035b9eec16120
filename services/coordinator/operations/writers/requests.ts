import { durationMs } from "@bufbuild/protobuf/wkt";
import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import type { Rows } from "../../../../lib/gen/lakegate/v1/common_pb.ts";
import type { PrepareRequest } from "../../../../lib/gen/lakegate/v1/writer_pb.ts";
import {
  BINARY_MODES,
  DECIMAL_MODES,
  type EventSettings,
  TIME_UNITS,
} from "../../../../lib/tasks/writer-tasks.ts";
import { digestOf } from "../digest.ts";
import { WRITER_LIMITS } from "./record.ts";
import type { EpochRequest } from "./rules.ts";

// The checks of a request that need neither the table nor the writer.

const DEFAULT_PLACEHOLDER = "__debezium_unavailable_value";
const DEFAULT_RESERVATION_MS = 30_000;
const MAX_RESERVATION_MS = 10 * 60_000;

function refuse(problem: string): never {
  throw new LakegateError("BAD_REQUEST", problem);
}

export function checkedName(name: string, what: string): string {
  if (name === "") refuse(`${what} has no name`);
  assertWithin(name.length, LIMITS.nameCharacters, `characters in the name of ${what}`);
  return name;
}

export function checkedEpoch(epoch: bigint): number {
  if (epoch < 1n) refuse(`epochs count from 1, so there is no epoch ${epoch}`);
  if (epoch <= Number.MAX_SAFE_INTEGER) return Number(epoch);
  throw new LakegateError(
    "EPOCH_OUT_OF_ORDER",
    `epochs count from 1 without gaps, and none has reached ${epoch}`,
  );
}

/** The rows of the request itself, or of its statement. */
export function rowsOf({ rows, statement }: PrepareRequest): Rows | undefined {
  return statement.value && "rows" in statement.value ? statement.value.rows : rows;
}

/** Whether the epoch is one of rows or events, which reads nothing of the table until it commits. */
export function holdsChanges({ rows, debeziumEvents }: PrepareRequest): boolean {
  return rows !== undefined || debeziumEvents.length > 0;
}

export function eventSettingsOf({ debezium }: PrepareRequest): EventSettings {
  const oneOf = <Name extends string>(option: string, given: string, names: readonly Name[]): Name =>
    names.find((name) => name === given) ??
    refuse(`${option} is ${JSON.stringify(given.slice(0, 50))}, but must be one of ${names.join(", ")}`);
  const { decimalHandlingMode, binaryHandlingMode, timeUnits = {}, sourceTables = [] } = debezium ?? {};
  const units = Object.keys(TIME_UNITS) as (keyof typeof TIME_UNITS)[];
  const placeholder = debezium?.unavailableValuePlaceholder || DEFAULT_PLACEHOLDER;
  assertWithin(placeholder.length, LIMITS.nameCharacters, "characters in unavailableValuePlaceholder");
  return {
    decimalMode: decimalHandlingMode
      ? oneOf("decimalHandlingMode", decimalHandlingMode, DECIMAL_MODES)
      : undefined,
    binaryMode: binaryHandlingMode
      ? oneOf("binaryHandlingMode", binaryHandlingMode, BINARY_MODES)
      : undefined,
    timeUnits: new Map(
      Object.entries(timeUnits).map(([name, unit]) => [
        name.toLowerCase(),
        oneOf("a time unit", unit, units),
      ]),
    ),
    placeholder,
    sourceTables: new Set(sourceTables),
  };
}

export function reservationMsOf({ reserveFor }: PrepareRequest): number {
  const wantedMs = reserveFor ? durationMs(reserveFor) : DEFAULT_RESERVATION_MS;
  if (wantedMs < 0) refuse("reserveFor is negative");
  assertWithin(wantedMs, MAX_RESERVATION_MS, "milliseconds in reserveFor");
  return wantedMs;
}

export function checkedPrepare(request: PrepareRequest, uploadHash: string | undefined): EpochRequest {
  const { rows, statement, backfillChunk, overlapContinues } = request;
  const hasFragments = request.fragments.length + request.parts.length > 0;
  const hasEvents = request.debeziumEvents.length > 0;
  if ([rows, hasEvents, hasFragments, statement.case].filter(Boolean).length > 1) {
    refuse("an epoch holds rows, or debeziumEvents, or fragments, or a statement, but not two of them");
  }
  // A batch that turns out empty may come with its usual options.
  for (const option of ["operationColumn", "unchangedColumn"] as const) {
    if (request[option] !== undefined && (hasEvents || hasFragments || statement.case))
      refuse(`${option} goes with rows`);
  }
  if (request.evolveSchema && (hasFragments || (statement.value && !("evolveSchema" in statement.value))))
    refuse("evolveSchema goes with rows, debeziumEvents, an append or a merge");
  assertWithin(request.debeziumEvents.length, WRITER_LIMITS.events, "events in an epoch");
  eventSettingsOf(request);
  if (
    (request.readVersion !== undefined || request.readSet || request.isolation) &&
    (holdsChanges(request) || statement.case)
  ) {
    refuse(
      "readVersion, readSet and isolation go with fragments; a statement has its own, and rows need none",
    );
  }
  if (new Set(request.parts).size < request.parts.length) refuse("parts names a part twice");
  if (backfillChunk !== undefined) checkedName(backfillChunk, "the backfill chunk");
  assertWithin(Buffer.byteLength(request.state), WRITER_LIMITS.stateBytes, "bytes in the state");
  reservationMsOf(request);
  const inner = statement.value && `${statement.case} ${digestOf(statement.value, uploadHash)}`;
  const content = { ...request, fence: undefined, reserveFor: undefined, statement: inner };
  const digest = digestOf(content, uploadHash);
  return { epoch: checkedEpoch(request.epoch), digest, chunk: backfillChunk, overlapContinues };
}
