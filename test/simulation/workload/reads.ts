import type { Client } from "./client.ts";

const pathsOf = (files: readonly { path: string }[]) => String(files.map(({ path }) => path).sort());

/** A read must give a version that was the newest at some moment of the call, and just that version's files. */
export async function read(client: Client): Promise<void> {
  const { table, violations } = client.run;
  const { observer } = table;
  const from = observer.now;
  const intent = { reads: [], isFree: true, effect: () => ({ removed: [], added: [] }) };
  const { reply } = await client.call("planScan", {}, { intent });
  if (!reply) return;
  const [number, span] = [Number(reply[0].version), observer.since(from)];
  const planned = pathsOf(reply.flatMap(({ files }: { files: [] }) => files));
  const newest = observer.serving(span).flatMap((history) => history.during(span));
  const named = newest.filter((version) => version.number === number);
  if (named.length === 0)
    violations.push(`fresh: a read got version ${number} when ${newest[0].number} existed`);
  else if (!named.some(({ files }) => pathsOf(files) === planned))
    violations.push(`fresh: a read of version ${number} got other files than it has: ${planned}`);
}
