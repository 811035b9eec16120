import type { Random } from "./random.ts";

export const FAULTS = [
  /** The call fails and has no effect. */
  "fail",
  /** It has its effect, and fails. */
  "lose-reply",
  /** It fails, and has its effect some time afterwards. */
  "land-late",
  /** It takes long to arrive. */
  "stall",
  /** Its reply takes long. */
  "stall-reply",
  /** The process dies with the call on its way. */
  "crash",
  /** This write and all others fail for a while. Reads and deletes work. */
  "full-disk",
] as const;

export type Fault = (typeof FAULTS)[number];

/** A call to storage, or to a rewriter. */
export interface Operation {
  readonly verb: string;
  readonly subject: string;
}

export type FaultPlan = (operation: Operation) => Fault | undefined;

export const NO_FAULTS: FaultPlan = () => undefined;

const WRITES = new Set(["create", "put", "adopt"]);
/** Conditional writes decide everything, so they are hit more often. */
const CREATE_FACTOR = 8;

export function takesSpace({ verb }: Operation): boolean {
  return WRITES.has(verb);
}

/** In bursts, since an outcome stays unknown only if several calls in a row fail. */
export function randomFaults(random: Random, kinds: readonly Fault[], rate: number): FaultPlan {
  let burst = 0;
  return ({ verb }) => {
    if (burst > 0 && verb === "create") {
      burst--;
      return random.pick(["fail", "lose-reply", "land-late"] as const);
    }
    if (kinds.length === 0 || !random.chance(verb === "create" ? rate * CREATE_FACTOR : rate))
      return undefined;
    if (verb === "create" && random.chance(0.3)) burst = random.between(3, 6);
    return random.pick(kinds);
  };
}
