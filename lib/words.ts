const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** `1 row`, `1,200 rows`. */
export function count(amount: number | bigint, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${Number(amount) === 1 ? "" : "s"}`;
}

/** `512 B`, `1.5 KiB`, `128 MiB`. */
export function formatBytes(bytes: number | bigint): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(bytes), 1)) / 10), BYTE_UNITS.length - 1);
  const amount = Number(bytes) / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${BYTE_UNITS[power]}`;
}
