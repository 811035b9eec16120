import { type Timestamp, timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import { useEffect, useState } from "react";
import { formatBytes } from "../../../lib/words.ts";
import { serverNow } from "../api.ts";

const UNKNOWN = "–";
const UNITS = [
  ["d", 86_400],
  ["h", 3_600],
  ["min", 60],
] as const;

export function number(amount: bigint | number | undefined): string {
  return amount?.toLocaleString("en-US") ?? UNKNOWN;
}

export function size(bytes: bigint | undefined): string {
  return bytes === undefined ? UNKNOWN : formatBytes(bytes);
}

export function Name({ children }: { children: string }) {
  return children ? <bdi>{children}</bdi> : <span className="quiet">unnamed</span>;
}

/** How long ago that was. It keeps counting. */
export function Age({ since, suffix = "" }: { since: Timestamp | undefined; suffix?: string }) {
  const [nowMs, setNowMs] = useState(serverNow);
  useEffect(() => {
    const timer = setInterval(() => setNowMs(serverNow()), 1_000);
    return () => clearInterval(timer);
  }, []);
  if (!since) return UNKNOWN;
  const seconds = Math.max(0, (nowMs - timestampMs(since)) / 1000);
  const [unit, length] = UNITS.find(([, each]) => seconds >= each) ?? ["s", 1];
  return (
    <time dateTime={timestampDate(since).toISOString()} title={timestampDate(since).toString()}>
      {`${Math.floor(seconds / length)} ${unit}${suffix}`}
    </time>
  );
}

/** In the reader's own zone. */
export function Instant({ time }: { time: Timestamp | undefined }) {
  if (!time) return UNKNOWN;
  const date = timestampDate(time);
  return (
    <time dateTime={date.toISOString()} title={date.toISOString()}>
      {date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" })}
    </time>
  );
}
