import { LakegateError } from "../errors.ts";
import type { Redirect, RedirectState } from "./alteration.ts";

export type TransitionState = RedirectState | "none";

const LEGAL_MOVES: Record<TransitionState, readonly TransitionState[]> = {
  none: ["enabling"],
  enabling: ["ready", "none"],
  ready: ["dropping"],
  dropping: ["none"],
};

/** A request for the next state. What it leaves out stays as it is. */
export interface Transition {
  readonly state: TransitionState;
  /** Canonical, and allowed. */
  readonly destination: string | undefined;
  readonly isWriterOnly: boolean;
  readonly rules: Redirect["rules"];
}

/** The redirect after the transition. Throws `INVALID_TRANSITION` unless it is one of the five legal moves. */
export function nextRedirect(current: Redirect | undefined, transition: Transition): Redirect | undefined {
  const { state, isWriterOnly, rules } = transition;
  const from = current?.state ?? "none";
  if (!LEGAL_MOVES[from].includes(state)) {
    const detail = `a redirect cannot go from ${from} to ${state}, only to ${LEGAL_MOVES[from].join(" or ")}`;
    throw new LakegateError("INVALID_TRANSITION", detail, { metadata: { from, to: state } });
  }
  if (current) assertSameRedirect(current, transition);
  if (state === "none") return undefined;
  if (current) return { ...current, state, rules: rules.length > 0 ? rules : current.rules };
  const { destination } = transition;
  if (destination === undefined) throw new LakegateError("BAD_REQUEST", "a new redirect needs a destination");
  return { state, destination, isWriterOnly, rules };
}

export function assertSameRedirect(current: Redirect, { destination, isWriterOnly }: Transition): void {
  if (destination !== undefined && destination !== current.destination) {
    const detail = `the table's redirect leads to ${current.destination}, not to ${destination}`;
    throw new LakegateError("INVALID_TRANSITION", detail, { metadata: { destination: current.destination } });
  }
  if (isWriterOnly && !current.isWriterOnly) {
    throw new LakegateError("INVALID_TRANSITION", "a redirect that binds readers cannot become writer-only");
  }
}
