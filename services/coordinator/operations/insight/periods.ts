import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Duration, durationFromMs, durationMs, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { groupBy } from "../../../../lib/collections.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import type { GetActivityResponseSchema } from "../../../../lib/gen/lakegate/v1/insight_pb.ts";
import {
  COUNTS_KEPT_MS,
  emptyPeriod,
  HOUR_MS,
  type KeptConflict,
  MINUTE_MS,
  regrouped,
  roundDown,
} from "../../engine/activity.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { activityOf } from "./activity-keeper.ts";
import { loserOf } from "./conflicts.ts";

const MAX_PERIODS = 120;
const LENGTHS_MS = [1, 2, 5, 15, 60, 120, 360].map((minutes) => minutes * MINUTE_MS);

export async function getActivity(
  table: OpenTable,
  span: Duration | undefined,
): Promise<MessageInitShape<typeof GetActivityResponseSchema>> {
  const spanMs = span ? durationMs(span) : HOUR_MS;
  if (spanMs <= 0 || spanMs > COUNTS_KEPT_MS)
    throw new LakegateError("BAD_REQUEST", "the span must be over zero, and at most 30 days");
  const leastMs = Math.max(spanMs / MAX_PERIODS, spanMs > 24 * HOUR_MS ? HOUR_MS : 0);
  const lengthMs = LENGTHS_MS.find((each) => each >= leastMs) ?? leastMs;
  const { conflicts, periods } = await activityOf(table);
  const count = Math.ceil(spanMs / lengthMs);
  const firstMs = roundDown(table.context.environment.now(), lengthMs) - (count - 1) * lengthMs;
  const sums = regrouped(periods, (startMs) => roundDown(startMs, lengthMs));
  return {
    period: durationFromMs(lengthMs),
    periods: Array.from({ length: count }, (_, index) => {
      const startMs = firstMs + index * lengthMs;
      const sum = sums.get(startMs) ?? emptyPeriod(startMs);
      return {
        start: timestampFromMs(startMs),
        commits: BigInt(sum.commits),
        conflicts: BigInt(sum.conflicts),
        conflictsAvoided: BigInt(sum.avoided),
      };
    }),
    rivalries: rivalriesOf(conflicts.filter(({ timeMs }) => timeMs >= firstMs)),
  };
}

function rivalriesOf(conflicts: readonly KeptConflict[]) {
  const pairs = groupBy(conflicts.toReversed(), (each) => JSON.stringify([loserOf(each), each.winner ?? ""]));
  return [...pairs.values()]
    .sort((left, right) => right.length - left.length)
    .flatMap(([last, ...earlier]) =>
      last
        ? {
            loser: loserOf(last),
            winner: last.winner,
            conflicts: BigInt(earlier.length + 1),
            lastTime: timestampFromMs(last.timeMs),
          }
        : [],
    );
}
