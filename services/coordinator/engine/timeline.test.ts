import { expect, test } from "vitest";
import { KnownChanges } from "./known-changes.ts";
import { RECENT_MS, Timeline } from "./timeline.ts";

const snapshotAt = (version: number) => ({ version: BigInt(version), properties: {}, layout: {} });

/** A timeline after `count` commits, one every `gapMs`. */
function timelineOf(count: number, gapMs: number): Timeline {
  const timeline = new Timeline(snapshotAt(0));
  for (let version = 1; version <= count; version++) {
    const snapshot = snapshotAt(version);
    const commit = { version: snapshot.version, timestampMs: version * gapMs, changes: [] };
    timeline.advance({ snapshot, steps: [{ snapshot, commit }] });
  }
  return timeline;
}

test.each([
  ["a busy table's last 1,000 commits", 10, 1_000],
  ["the commits of the last ten minutes", RECENT_MS / 300, 301],
  ["a quiet table's last 100 commits", RECENT_MS, 100],
])("it holds %s", (_, gapMs, kept) => {
  const timeline = timelineOf(1_500, gapMs);
  expect(timeline.stepsAfter(BigInt(1_500 - kept))).toHaveLength(kept);
  expect(timeline.stepsAfter(BigInt(1_499 - kept))).toBeUndefined();
});

test("a commit's known change is dropped ten minutes later", () => {
  const [known, layout, rows] = [new KnownChanges(), { fields: [] }, { parts: [] }];
  const commits = [0, 1, 2, RECENT_MS + 2].map((timestampMs) => ({
    timestampMs,
    record: { commitId: String(timestampMs) },
  }));
  for (const commit of commits) known.note(commit, layout, { removed: rows, added: rows });
  expect(commits.map((commit) => known.of(commit, layout) !== undefined)).toEqual([false, false, true, true]);
});
