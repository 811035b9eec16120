import { LakegateError } from "../../lib/errors.ts";
import type { Field } from "../../lib/table/schema.ts";
import { badFile } from "./file.ts";
import { Evidence } from "./infer.ts";
import { matchField, plainName } from "./names.ts";
import type { Notation } from "./notation.ts";
import { quote, type Reading } from "./records.ts";
import { respell } from "./respell.ts";
import { Survey } from "./survey.ts";

/** The columns of a text file, and how to read the values under each of its headings. */
export interface Columns {
  readonly fields: Field[];
  readonly byHeading: ReadonlyMap<
    string,
    { readonly index: number; readonly notation?: Notation | undefined }
  >;
}

interface Draft {
  index: number;
  readonly name: string;
  /** Undefined while the type is to be inferred. */
  readonly field: Field | undefined;
  readonly survey: Survey;
  evidence: Evidence;
  notation?: Notation | undefined;
}

/** Reads the whole file. Headings that differ only in spelling share a column, and one to be ignored has none. */
export async function findColumns(reading: Reading): Promise<Columns> {
  const { input, source } = reading;
  const byHeading = await surveyFile(reading);
  const drafts = [...new Set(byHeading.values())];
  const names = [...byHeading].flatMap(([heading, { name }]) => [heading, name]);
  const missing = input.options.text?.find((text) => !names.some((name) => isSame(name, text)));
  if (missing) throw badFile(input.name, `has no column ${missing}, which --text names`);
  const proven = new Set(drafts.flatMap(({ survey }) => survey.proven ?? []));
  for (const [index, draft] of drafts.entries())
    [draft.index, draft.notation] = [index, draft.survey.choose(proven)];

  // Where a new column is not plainly spelled, its type comes from a second look, at what the values mean.
  const unsettled = new Set(
    drafts.filter(({ field, survey, notation }) => !field && notation && survey.isRespelled),
  );
  for (const draft of unsettled) draft.evidence = new Evidence(draft.name);
  for await (const { values } of unsettled.size > 0 ? source.records() : []) {
    for (const [heading, raw] of values) {
      const draft = byHeading.get(heading);
      if (draft && unsettled.has(draft)) draft.evidence.add(respell(raw, undefined, draft.notation));
    }
  }
  return { fields: drafts.map(fieldOf), byHeading };
}

const isSame = (left: string, right: string): boolean => left.toLowerCase() === right.toLowerCase();

function fieldOf({ field: given, evidence, survey }: Draft): Field {
  const field = evidence.field();
  // Under `--decimal-mark comma`, 1.5 is no number, however plain it looks.
  const isFraction = field.type.kind === "double" || field.type.kind === "decimal";
  return !given && isFraction && survey.misfits > 0 ? { ...field, type: { kind: "string" } } : field;
}

async function surveyFile(reading: Reading): Promise<Map<string, Draft>> {
  const { input, source, known, allowsExtra } = reading;
  const byHeading = new Map<string, Draft>();
  const ignored = new Set<string>();
  const admit = (heading: string): Draft | undefined => {
    const draft = ignored.has(heading) ? undefined : draftFor(reading, heading);
    if (!draft) return void ignored.add(heading);
    const twin = [...byHeading.values()].find(({ name }) => isSame(name, draft.name));
    if (twin && source.header) throw badFile(input.name, `has two columns named ${heading}`);
    if (twin && !matchField(known, heading))
      throw badFile(input.name, `has the keys ${twin.name} and ${heading}, which would be one column`);
    return byHeading.set(heading, twin ?? draft).get(heading);
  };
  source.header?.forEach(admit);
  for await (const { line, values } of source.records()) {
    for (const [heading, raw] of values) {
      const draft = byHeading.get(heading) ?? admit(heading);
      draft?.survey.add(raw, line);
      if (allowsExtra) draft?.evidence.add(raw);
    }
  }
  if (byHeading.size === 0 && ignored.size > 0) throw badFile(input.name, "has none of the table's columns");
  return byHeading;
}

function draftFor(reading: Reading, heading: string): Draft | undefined {
  const { run, input, known } = reading;
  let field = matchField(known, heading);
  if (!field && !reading.allowsExtra) {
    if (input.options.ignoreExtraColumns) return undefined;
    const names = known.map(({ name }) => name).join(", ");
    const fix = "rename it, or leave it out with --ignore-extra-columns";
    throw new LakegateError(
      "SCHEMA_MISMATCH",
      `${input.name} has a column ${heading}, but the table has only ${names}; ${fix}`,
    );
  }
  const name = field?.name ?? (reading.needsPlainNames ? plainName(heading) : heading);
  if (!field && name !== heading)
    run.note(
      `column ${quote(heading)} is named ${name}; --property delta.columnMapping.mode=name keeps the name`,
    );
  if (input.options.text?.some((each) => isSame(each, heading) || isSame(each, name)))
    field ??= { id: 0, name, type: { kind: "string" }, nullable: true };
  const survey = new Survey(reading, name, field?.type);
  return { index: 0, name, field, survey, evidence: new Evidence(name, field) };
}
