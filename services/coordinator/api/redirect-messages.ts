import type { MessageInitShape } from "@bufbuild/protobuf";
import { LakegateError } from "../../../lib/errors.ts";
import {
  type NoRedirectRule,
  type RedirectSchema,
  RedirectState,
} from "../../../lib/gen/lakegate/v1/redirect_pb.ts";
import type { Redirect } from "../../../lib/table/alteration.ts";
import type { State } from "../operations/redirect/transition.ts";

const STATES: Record<State, RedirectState> = {
  none: RedirectState.NONE,
  enabling: RedirectState.ENABLE_IN_PROGRESS,
  ready: RedirectState.READY,
  dropping: RedirectState.DROP_IN_PROGRESS,
};
/** The rules become one table property, which every reader of the log loads. */
const MAX_RULES_CHARACTERS = 16_384;

export function describeRedirect(redirect: Redirect): MessageInitShape<typeof RedirectSchema> {
  return {
    state: STATES[redirect.state],
    destination: redirect.destination,
    writerOnly: redirect.isWriterOnly,
    rules: redirect.rules.map(({ appName, operations }) => ({ appName, operations: [...operations] })),
  };
}

export function readState(given: RedirectState): State {
  const state = (Object.keys(STATES) as State[]).find((name) => STATES[name] === given);
  if (!state) throw new LakegateError("BAD_REQUEST", "give the state that the redirect is to have");
  return state;
}

export function readRules(given: readonly NoRedirectRule[]): Redirect["rules"] {
  const rules = given.map(({ appName, operations }) => ({ appName, operations }));
  if (rules.some(({ appName, operations }) => appName === "" || operations.includes(""))) {
    throw new LakegateError("BAD_REQUEST", "a no-redirect rule has an empty name in it");
  }
  if (JSON.stringify(rules).length > MAX_RULES_CHARACTERS) {
    throw new LakegateError("LIMIT_EXCEEDED", `the rules take more than ${MAX_RULES_CHARACTERS} characters`);
  }
  return rules;
}
