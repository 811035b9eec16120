import { bind } from "./functions.ts";

// MurmurHash3 (x86, 32 bits, seed 0) in SQL. Words are UBIGINTs, which hold any product of two of them.

const MASK = word(0xffffffff);

/** The hash of a BIGINT's eight little-endian bytes. */
export function murmurOfLong(value: string): string {
  const half = (bits: string): string => `CAST(${bits} & 4294967295 AS UBIGINT)`;
  return finish(bind({ v: value }, mix(mix(word(0), half("v")), half("(v >> 32)"))), word(8));
}

/** The hash of the bytes that a hexadecimal string spells. */
export function murmurOfHex(hex: string): string {
  const littleEndian = (digits: string): string =>
    bind({ w: `rpad(${digits}, 8, '0')` }, "CAST('0x' || w[7:8] || w[5:6] || w[3:4] || w[1:2] AS UBIGINT)");
  const words = `list_transform(regexp_extract_all(digits, '.{8}'), lambda part: ${littleEndian("part")})`;
  const body = `list_reduce(${words}, lambda state, item: ${mix("state", "item")}, ${word(0)})`;
  const tail = scramble(littleEndian("right(digits, strlen(digits) % 8)"));
  return bind({ digits: hex }, finish(`xor(${body}, ${tail})`, "CAST(strlen(digits) // 2 AS UBIGINT)"));
}

function word(value: number): string {
  return `CAST(${value} AS UBIGINT)`;
}

function times(value: string, factor: number): string {
  return `((${value} * ${word(factor)}) & ${MASK})`;
}

function rotate(value: string, bits: number): string {
  return bind({ r: value }, `${times("r", 2 ** bits)} | (r >> ${word(32 - bits)})`);
}

function scramble(value: string): string {
  return times(rotate(times(value, 0xcc9e2d51), 15), 0x1b873593);
}

function mix(state: string, value: string): string {
  return `((${rotate(`xor(${state}, ${scramble(value)})`, 13)} * ${word(5)} + ${word(0xe6546b64)}) & ${MASK})`;
}

function finish(state: string, length: string): string {
  const fold = (value: string, bits: number): string => bind({ f: value }, `xor(f, f >> ${word(bits)})`);
  return fold(times(fold(times(fold(`xor(${state}, ${length})`, 16), 0x85ebca6b), 13), 0xc2b2ae35), 16);
}
