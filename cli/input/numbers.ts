export type DecimalMark = "point" | "comma";

const BARE_INTEGER = /^-?\d+$/;
const SPECIAL = /^[+-]?(nan|inf|infinity)$/i;
/** Accountants write a negative number in brackets, or with its sign last. */
const NEGATIVE = /^\((\d.*)\)$|^(\d.*)-$/;

/** Groups are of three digits, or in India of two ahead of the last. */
const shape = (group: string, mark: string): RegExp =>
  new RegExp(
    `^([+-]?)(?=${mark}?\\d)(\\d*|[1-9]\\d{0,2}(?<group>[${group} '’])(?:(?:\\d{3}\\k<group>)*|(?:\\d\\d\\k<group>)+)\\d{3})` +
      `(?:${mark}(\\d*))?([eE][+-]?\\d+)?$`,
  );
const SHAPES = { point: shape(",", "\\."), comma: shape(".", ",") };

/** The number in ASCII digits with a point and no groups, or undefined if the text is none with this mark. */
export function plainNumber(text: string, mark: DecimalMark): string | undefined {
  if (BARE_INTEGER.test(text)) return text;
  if (SPECIAL.test(text)) return /n$/i.test(text) ? "NaN" : `${text.startsWith("-") ? "-" : ""}Infinity`;
  const ascii = text
    .replace(/[\uff01-\uff5e\u00a0\u2009\u202f]/g, (character) => character.normalize("NFKC"))
    .replace(/^[\u2212\u2013]/, "-")
    .replace(NEGATIVE, "-$1$2");
  const [, sign, whole, , fraction, exponent = ""] = SHAPES[mark].exec(ascii) ?? [];
  if (whole === undefined) return undefined;
  return `${sign}${whole.replace(/\D/g, "") || "0"}${fraction ? `.${fraction}` : ""}${exponent}`;
}

/**
 * Spellings of a number that are as likely to be a code, and so give no new column its type: `007`, `+49`,
 * `12E3`, `555 123 456`, `(12)`, `12-`, `3.`, `10.100.100.200`, `Nan`.
 */
export function mayBeCode(text: string): boolean {
  return /^-?0\d|^\+|^\d+[eE]\d|^\d+( \d+)+$|^\(\d+\)$|^\d+[-.,]$|^\d+(\.\d+){3}$|^Nan$/.test(text);
}
