import { groupBy } from "../collections.ts";
import { sha256 } from "../sha256.ts";
import type { FileChange } from "./file.ts";

// The transactions of one version share no file. A record's `memberFiles` says whose each is, by short hashes of paths.

const HASH_CHARACTERS = 6;
/** The transaction with the most files lists none. */
const THE_REST = "*";
/** The member is in one transaction with the member before it. */
const AS_BEFORE = "=";

/** One transaction of a version. */
export interface Share {
  /** Places among the record's members. */
  readonly members: readonly number[];
  readonly changes: readonly FileChange[];
}

/** Each transaction has a member. */
export function encodeMemberFiles(
  transactions: readonly { readonly memberCount: number; readonly paths: readonly string[] }[],
): string[] {
  const most = transactions.reduce((best, each) => (each.paths.length > best.paths.length ? each : best));
  return transactions.flatMap((each) => [
    each === most ? THE_REST : each.paths.map(hashOf).join(""),
    ...Array.from({ length: each.memberCount - 1 }, () => AS_BEFORE),
  ]);
}

/** Undefined unless each hash stands for exactly one of the changes. */
export function sharesOf(
  memberFiles: readonly string[],
  changes: readonly FileChange[],
): Share[] | undefined {
  const unclaimed = groupBy(changes, ({ before, after }) => hashOf((before ?? after)?.path ?? ""));
  const shares: { members: number[]; changes: FileChange[] }[] = [];
  const rest: FileChange[] = [];
  for (const [member, text] of memberFiles.entries()) {
    const own = text === THE_REST ? rest : [];
    if (text !== AS_BEFORE) shares.push({ members: [], changes: own });
    shares.at(-1)?.members.push(member);
    for (let at = 0; at + HASH_CHARACTERS <= text.length; at += HASH_CHARACTERS) {
      const hash = text.slice(at, at + HASH_CHARACTERS);
      const [only, second] = unclaimed.get(hash) ?? [];
      if (!only || second) return undefined;
      own.push(only);
      unclaimed.delete(hash);
    }
  }
  for (const same of unclaimed.values()) rest.push(...same);
  return shares;
}

function hashOf(path: string): string {
  return sha256(path, "base64url").slice(0, HASH_CHARACTERS);
}
