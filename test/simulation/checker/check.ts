import { showDefinition } from "./definition.ts";
import { EXCUSES } from "./excuses.ts";
import {
  type Counts,
  columnsMomentOf,
  type Intent,
  type Outcome,
  type RefusedCall,
  type Request,
  type Span,
} from "./history.ts";
import type { Observer } from "./observer.ts";
import { Replay, type State } from "./replay.ts";
import { keyOf, rowsOf } from "./rows.ts";

export const ROW_CONFLICTS = ["CONCURRENT_APPEND", "CONCURRENT_DELETE_READ", "CONCURRENT_DELETE_DELETE"];

type Acknowledgement = Extract<Outcome, { kind: "acknowledged" }>;

/** Compares what callers were told with what storage came to hold. Each violation starts with its rule. */
export function check(
  observer: Observer,
  requests: ReadonlyMap<string, Request>,
  refused: readonly RefusedCall[],
): string[] {
  const histories = [observer.source, ...observer.destinations.map(({ history }) => history)];
  const replays = histories.map((history) => new Replay(history, requests));
  const answering = (intent: Intent | undefined, span: Span) =>
    intent?.isFree ? replays.filter(({ history }) => observer.serving(span).includes(history)) : [replays[0]];

  const judgeRequest = (request: Request): string[] => {
    const { name, intent, outcome } = request;
    const violations = replays.flatMap((replay) => {
      const places = replay.landingsOf(name).map(({ version }) => version.number);
      return places.length > 1 ? `once: ${name} is in versions ${places}` : [];
    });
    // What went to a destination stays there when the redirect is dropped, and the source knows nothing of it.
    const away = observer.destinations.flatMap(({ span }, index) =>
      replays[index + 1].landingsOf(name).some(({ version }) => version.moment > span.from)
        ? { span, replay: replays[index + 1] }
        : [],
    );
    if (away.length > 0 && !intent.isFree)
      violations.push(`redirect: ${name} is tied to the source, yet left it`);
    if (outcome.kind === "unknown") return violations;
    const holder = away.find(({ span }) => span.from <= outcome.span.to && outcome.span.to <= span.to);
    const candidates = holder ? [holder.replay] : answering(intent, outcome.span);
    const verdicts = candidates.map((replay) => judgeOutcome(replay, request));
    return [...violations, ...(verdicts.find((verdict) => verdict.length === 0) ?? verdicts.flat())];
  };

  const judgeRefusal = (call: RefusedCall): string[] => {
    const { method, label, refusal, span, intent } = call;
    const [rule, excuse] = EXCUSES[refusal.reason];
    const read = intent?.read && observer.versions[intent.read.number];
    const from = read ? columnsMomentOf(read, requests) : span.from;
    const isExcused = answering(intent, span).some((replay) =>
      excuse(call, replay.statesDuring({ ...span, from }), observer),
    );
    return isExcused ? [] : [`${rule}: ${method} ${label} failed with ${refusal.reason}: ${refusal.detail}`];
  };

  return [
    ...replays.flatMap(({ violations }) => violations),
    ...[...requests.values()].flatMap(judgeRequest),
    ...refused.flatMap(judgeRefusal),
  ];
}

function judgeOutcome(replay: Replay, request: Request): string[] {
  const { name, outcome } = request;
  if (outcome.kind === "acknowledged") return judgeAcknowledged(replay, request, outcome);
  if (outcome.kind === "unknown") return [];
  const { reason, metadata, detail } = outcome.refusal;
  const [landing] = replay.landingsOf(name);
  if (landing) return [`once: ${name} was refused (${reason}), but is in ${landing.version.number}`];
  const blamesRows = ROW_CONFLICTS.includes(reason) && !metadata.fallback;
  if (!blamesRows || metConflict(replay, request.intent, replay.history.at(outcome.span.to).number))
    return [];
  return [`needless: no row that ${name} read has changed, yet ${reason}: ${detail}`];
}

function judgeAcknowledged(replay: Replay, request: Request, outcome: Acknowledgement): string[] {
  const { name } = request;
  const { span, version, counts } = outcome;
  const [landing] = replay.landingsOf(name);
  const existing = replay.history.at(span.from).number;
  const violations = landing ? [] : judgeAbsent(replay, request, outcome);
  if (version !== undefined && version <= existing - (landing ? 0 : 1))
    violations.push(`fresh: ${name} got version ${version} when ${existing} existed`);
  if (
    landing &&
    (landing.version.number !== (version ?? landing.version.number) || landing.version.moment > span.to)
  )
    violations.push(
      `once: ${name} was acknowledged as version ${version}, but is in ${landing.version.number}`,
    );
  const expected = landing?.counts ?? { rowsInserted: 0, rowsUpdated: 0, rowsDeleted: 0 };
  if (counts && showCounts(counts) !== showCounts(expected))
    violations.push(`counts: ${name} reported ${showCounts(counts)}, not ${showCounts(expected)}`);
  return violations;
}

/** An acknowledged request may be in no version only if it had nothing to do at some moment of the call. */
function judgeAbsent(replay: Replay, request: Request, { span, version = -1 }: Acknowledgement): string[] {
  const { read, effect, fits, redefine } = request.intent;
  const isIdleIn = ({ rows, definition }: State) =>
    fits?.(definition) !== false &&
    rowsOf(effect(rows, definition)).length === 0 &&
    (!redefine || showDefinition(redefine(definition)) === showDefinition(definition));
  const named = replay.history.steps.findLast(({ number }) => number === version);
  if (!named || !(read ? [read] : replay.statesDuring({ ...span, to: named.moment })).some(isIdleIn))
    return [`once: ${request.name} was acknowledged as version ${version}, but is in none`];
  // One that ran in a batch has its place among the requests of that version, though the version omits it.
  const within =
    named.moment > span.from ? replay.statesDuring({ from: named.moment - 1, to: named.moment }) : [];
  const hasPlace = within.some((state) => replay.staleReadOf(request, version, state).length === 0);
  return hasPlace ? [] : replay.staleReadOf(request, version + 1, named);
}

function metConflict(replay: Replay, { read, isolation, reads, effect }: Intent, newest: number): boolean {
  if (!read) return false;
  const own = new Set(effect(read.rows, read.definition).removed.map(keyOf));
  return replay.history.versions.slice(read.number + 1, newest + 1).some((winner) => {
    const change = replay.changeOf(winner);
    if (change.removed.some((row) => own.has(keyOf(row)))) return true;
    if (isolation === "snapshot" || (isolation === "write-serializable" && replay.isBlind(winner)))
      return false;
    return rowsOf(change).some((row) => reads.some((each) => each.matches(row)));
  });
}

function showCounts({ rowsInserted, rowsUpdated, rowsDeleted }: Counts): string {
  return `${rowsInserted} inserted, ${rowsUpdated} updated, ${rowsDeleted} deleted`;
}
