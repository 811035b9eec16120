import { z } from "zod";
import { LakegateError, messageOf, unsupported } from "../../errors.ts";
import { isAbsolute, normalizeLocation } from "../../storage/location.ts";
import type { Redirect, RedirectState } from "../../table/alteration.ts";
import type { Draft } from "../alter/draft.ts";
import { corrupt } from "../log/actions.ts";
import type { Properties } from "./properties.ts";
import { REDIRECT_FEATURES, REDIRECT_READER_WRITER, REDIRECT_WRITER_ONLY } from "./protocol.ts";

const TYPE = "PathBasedRedirect";
const STATE_NAMES: Record<RedirectState, string> = {
  enabling: "ENABLE-REDIRECT-IN-PROGRESS",
  ready: "REDIRECT-READY",
  dropping: "DROP-REDIRECT-IN-PROGRESS",
};

const storedSchema = z.object({
  type: z.string(),
  state: z.string(),
  spec: z.string(),
  noRedirectRules: z
    .array(z.object({ appName: z.string().nullish(), allowedOperations: z.array(z.string()).nullish() }))
    .nullish(),
});
const specSchema = z.object({ destPath: z.string().refine(isAbsolute, "destPath must be absolute") });

export function redirectFeature({ isWriterOnly }: Redirect): string {
  return isWriterOnly ? REDIRECT_WRITER_ONLY : REDIRECT_READER_WRITER;
}

/** The redirect that a table's properties state. It counts even where the protocol fails to list its feature. */
export function parseRedirect(properties: Properties, location: string): Redirect | undefined {
  const feature = REDIRECT_FEATURES.find((name) => properties[`delta.${name}`] !== undefined);
  if (!feature) return undefined;
  const stored = parseJson(properties[`delta.${feature}`] ?? "", storedSchema, feature);
  if (stored.state === "NO-REDIRECT") return undefined;
  if (stored.type !== TYPE) throw unsupported(feature, `of the type ${stored.type} is not supported`);
  const state = (Object.keys(STATE_NAMES) as RedirectState[]).find(
    (key) => STATE_NAMES[key] === stored.state,
  );
  if (!state) throw unsupported(feature, `in the state ${stored.state} is not supported`);
  const destination = normalizeLocation(parseJson(stored.spec, specSchema, feature).destPath);
  // A copy of the source carries the property too, and is where the redirect ends.
  if (state === "ready" && destination === location) return undefined;
  return {
    state,
    destination,
    isWriterOnly: feature === REDIRECT_WRITER_ONLY,
    rules: (stored.noRedirectRules ?? []).map(({ appName, allowedOperations }) => ({
      appName: appName ?? undefined,
      operations: allowedOperations ?? [],
    })),
  };
}

/** Most engines refuse a table that so much as lists the feature, so it leaves with the redirect. */
export function setRedirect(draft: Draft, redirect: Redirect | undefined): void {
  for (const feature of REDIRECT_FEATURES) {
    draft.properties.delete(`delta.${feature}`);
    draft.needed.delete(feature);
    draft.ended.add(feature);
  }
  if (!redirect) return;
  const feature = redirectFeature(redirect);
  const stored = {
    type: TYPE,
    state: STATE_NAMES[redirect.state],
    spec: JSON.stringify({ sourcePath: draft.location, destPath: redirect.destination }),
    noRedirectRules: redirect.rules.map(({ appName, operations }) => ({
      appName,
      allowedOperations: operations,
    })),
  };
  draft.properties.set(`delta.${feature}`, JSON.stringify(stored));
  draft.ended.delete(feature);
  draft.needed.add(feature);
}

/** Why the source takes no write. */
export function redirectRefusal({ state, destination }: Redirect): LakegateError {
  const options = { metadata: { destination } };
  if (state === "ready")
    return new LakegateError("TABLE_REDIRECTED", `the table has moved to ${destination}`, options);
  const step = state === "enabling" ? "set up" : "dropped";
  const detail = `the table is read-only while its redirect to ${destination} is being ${step}`;
  return new LakegateError("REDIRECT_IN_PROGRESS", detail, options);
}

function parseJson<Shape>(text: string, schema: z.ZodType<Shape>, feature: string): Shape {
  try {
    return schema.parse(JSON.parse(text));
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw corrupt(`delta.${feature} cannot be read: ${problem}`, error);
  }
}
