import { breaksConstraint, meaningOf, stateOf } from "./definition.ts";
import type { RefusedCall } from "./history.ts";
import type { Observer } from "./observer.ts";
import type { State } from "./replay.ts";

/** `states` are all that the table was from the call's read version, or else its start, until its answer. */
type Excuse = (call: RefusedCall, states: readonly State[], observer: Observer) => boolean;

const isMisfit: Excuse = ({ intent }, states) =>
  states.some(({ definition }) => intent?.fits?.(definition) === false);

/** No alteration may reach a prepared epoch unless it is harmless, and a free statement redoes itself. */
const crossedChange: Excuse = ({ method, intent }, states) =>
  method !== "commitPrepared" &&
  !intent?.isFree &&
  new Set(states.map(({ definition }) => meaningOf(definition))).size > 1;

const metConstraint: Excuse = ({ intent }, states) =>
  intent !== undefined &&
  states.some((state) => {
    const definition = intent.redefine?.(state.definition) ?? state.definition;
    // An epoch's rows are checked before they meet the table's.
    const offered = [state.rows, []].flatMap((rows) => intent.effect(rows, definition).added);
    return [...state.rows, ...offered].some((row) => breaksConstraint(definition, row));
  });

const metRedirect =
  (...redirectStates: string[]): Excuse =>
  ({ method }, states) =>
    method !== "commitPrepared" &&
    states.some(({ definition }) => redirectStates.includes(stateOf(definition)));

/** For each refusal that blames the state of the table: the rule that it breaks unless the log bears it out. */
export const EXCUSES: Record<string, readonly [rule: string, excuse: Excuse]> = {
  BAD_EXPRESSION: ["needless", isMisfit],
  BAD_REQUEST: ["needless", isMisfit],
  SCHEMA_MISMATCH: ["needless", isMisfit],
  ALREADY_EXISTS: ["needless", isMisfit],
  CONSTRAINT_VIOLATED: ["needless", metConstraint],
  METADATA_CHANGED: ["harmless", crossedChange],
  PROTOCOL_CHANGED: ["harmless", crossedChange],
  WRITER_PREPARED: [
    "harmless",
    ({ intent, span }, _states, observer) =>
      intent?.mayHarmEpochs === true && observer.hadPreparedEpoch(span),
  ],
  REDIRECT_IN_PROGRESS: ["redirect", metRedirect("enabling", "dropping")],
  TABLE_REDIRECTED: [
    "redirect",
    (call, ...rest) => !call.intent?.isFree && metRedirect("ready")(call, ...rest),
  ],
};
