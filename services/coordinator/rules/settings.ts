import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { TIERS, type Tier } from "./conflicts.ts";

interface Setting<Value> {
  readonly key: string;
  readonly initial: Value;
  readonly expected: string;
  parse(text: string): Value | undefined;
}

function count(key: string, initial: number): Setting<number> {
  const parse = (text: string): number | undefined =>
    /^[1-9]\d{0,14}$/.test(text) ? Number(text) : undefined;
  return { key, initial, expected: "a positive whole number", parse };
}

function flag(key: string): Setting<boolean> {
  const parse = (text: string): boolean | undefined =>
    /^(true|false)$/i.test(text) ? text.length === 4 : undefined;
  return { key, initial: false, expected: "true or false", parse };
}

const tier: Setting<Tier> = {
  key: "lakegate.conflict.tier",
  initial: "row",
  expected: TIERS.join(", "),
  parse: (text) => TIERS.find((each) => each === text.toLowerCase()),
};

/** The table properties that steer Lakegate. */
export const SETTINGS = {
  tier,
  rowTierMaxBytes: count("lakegate.conflict.rowTierMaxBytes", 8 * 2 ** 30),
  rowTierTimeoutMs: count("lakegate.conflict.rowTierTimeoutMs", 60_000),
  maxGroupSize: count("lakegate.commit.maxGroupSize", 1_000),
  upkeep: flag("lakegate.upkeep"),
  autoOptimize: { ...flag("lakegate.optimize.auto"), initial: undefined } as Setting<boolean | undefined>,
  autoOptimizeMinFiles: count("lakegate.optimize.minFiles", 50),
  rebaseRestAppends: flag("lakegate.rest.rebaseAppends"),
  soleWriter: flag("lakegate.soleWriter"),
};

/** A value that another engine set and that makes no sense counts as the default. */
export function settingOf<Value>({ properties }: Snapshot, setting: Setting<Value>): Value {
  const text = properties[setting.key];
  return (text === undefined ? undefined : setting.parse(text)) ?? setting.initial;
}

/** Refuses a `lakegate.` property that is unknown, not the caller's to set, or has no valid value. */
export function assertValidSettings(properties: Readonly<Record<string, string>>): void {
  const known = Object.values(SETTINGS);
  assertWithin(Object.keys(properties).length, LIMITS.properties, "properties");
  for (const [key, text] of Object.entries(properties)) {
    if (!key.toLowerCase().startsWith("lakegate.")) continue;
    const setting = known.find((each) => each.key === key);
    if (!setting) {
      const keys = known.map((each) => each.key).join(", ");
      throw new LakegateError("BAD_REQUEST", `${key} is not a property that can be set; these are: ${keys}`);
    }
    if (setting.parse(text) === undefined) {
      throw new LakegateError(
        "BAD_REQUEST",
        `${key} is ${JSON.stringify(text)}, but must be ${setting.expected}`,
      );
    }
  }
}
