import { PassThrough } from "node:stream";
import type { Connection } from "../clients/typescript/index.ts";
import { type Deferred, deferred } from "../lib/deferred.ts";

export type Commit = (request: Parameters<Connection["commits"]["commit"]>[0]) => Promise<unknown>;

/** Runs `work` with a `Commit` whose calls all travel on one `CommitStream`. */
export async function onStream<Result>(
  client: Connection,
  work: (commit: Commit) => Promise<Result>,
): Promise<Result> {
  const requests = new PassThrough({ objectMode: true });
  const waiting: Deferred<unknown>[] = [];
  const commit: Commit = (request) => {
    const reply = deferred<unknown>();
    waiting.push(reply);
    requests.write(request);
    return reply.promise;
  };
  const answer = async (): Promise<void> => {
    for await (const { index, outcome } of client.commits.commitStream(requests)) {
      if (outcome.case !== "result") throw new Error(`a commit failed: ${outcome.value?.message}`);
      waiting[Number(index)]?.resolve(outcome.value);
    }
  };
  const [result] = await Promise.all([work(commit).finally(() => requests.end()), answer()]);
  return result;
}
