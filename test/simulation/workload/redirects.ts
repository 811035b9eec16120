import { LEGAL_MOVES, type RedirectState, stateOf } from "../checker/definition.ts";
import type { Answer } from "../checker/history.ts";
import { NO_CHANGE } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import { WAREHOUSE } from "../world/replica.ts";
import { type Client, isTransient } from "./client.ts";

const STATE_NUMBERS: Record<RedirectState, number> = { none: 1, enabling: 2, ready: 3, dropping: 4 };
const INTENT = { reads: [], mayHarmEpochs: true, effect: () => NO_CHANGE };
const ILLEGAL = "INVALID_TRANSITION";

/** Gives whether the move was acknowledged. */
async function setRedirect(client: Client, state: RedirectState, destination?: string): Promise<boolean> {
  const { table, violations } = client.run;
  const { observer } = table;
  const from = observer.now;
  const fields = { state: STATE_NUMBERS[state], destination };
  const { reply, error } = await client.call("setRedirect", fields, { expected: [ILLEGAL], intent: INTENT });
  const during = observer.source.during(observer.since(from));
  const wasIllegal = during.some(
    ({ definition }) =>
      !LEGAL_MOVES[stateOf(definition)].includes(state) ||
      (destination !== undefined && (definition.redirect?.destination ?? destination) !== destination),
  );
  if (error?.reason === ILLEGAL && !wasIllegal)
    violations.push(`needless: the move to ${state} was legal, yet: ${error.detail}`);
  if (error) return false;
  const made = during.slice(1).find(({ number }) => number === Number(reply.table.version));
  if (!made || stateOf(made.definition) !== state)
    violations.push(
      `redirect: the move to ${state} was acknowledged as version ${reply.table.version}, which is not that`,
    );
  return true;
}

/** Lakegate freezes, copies and switches. It resumes if it is asked again. */
async function moveTable(client: Client, destination: string): Promise<boolean> {
  const { table, violations } = client.run;
  const { observer } = table;
  const from = observer.now;
  const send = (): Promise<Answer> =>
    client.call("moveTable", { destination }, { expected: [ILLEGAL, "ALREADY_EXISTS"], intent: INTENT });
  const first = await send();
  const { reply, error } = first.error && isTransient(first.error) ? await send() : first;
  // Only another move, which may be its own first try, stands in the way of one into a new folder.
  const during = observer.source.during(observer.since(from));
  const wasAlone = during.every(({ definition: { redirect } }, index) =>
    redirect
      ? redirect.destination === destination && redirect.state !== "dropping"
      : index === 0 || !during[index - 1].definition.redirect,
  );
  if (wasAlone && error === first.error && [ILLEGAL, "ALREADY_EXISTS"].includes(error?.reason ?? ""))
    violations.push(`needless: nothing disturbed the move to ${destination}, yet: ${error?.detail}`);
  if (error) return false;
  const { redirect } = observer.versions[Number(reply.at(-1).version)]?.definition ?? {};
  if (redirect?.state !== "ready" || redirect.destination !== destination)
    violations.push(
      `redirect: the move to ${destination} was acknowledged, but the table does not lead there`,
    );
  return true;
}

/** An operator's own copy of the frozen table. */
function copyFolder({ world, table }: Run, destination: string): void {
  for (const [name, { bytes }] of world.disk.below(table.location))
    world.disk.put(`${destination}/${name}`, bytes);
}

async function moveByHand(client: Client, destination: string, pause: () => Promise<void>): Promise<boolean> {
  if (!(await setRedirect(client, "enabling", destination))) return false;
  await pause();
  const isStillOurs = client.run.table.observer.newest.definition.redirect?.destination === destination;
  if (!isStillOurs) return false;
  if (client.random.chance(0.3)) return setRedirect(client, "none").then(() => false);
  copyFolder(client.run, destination);
  return setRedirect(client, "ready", destination);
}

/** Moves the table to a new folder and, mostly, back again. Now and then it tries a move that may be out of turn. */
export async function redirect(client: Client): Promise<void> {
  const { run, random } = client;
  if (random.chance(0.15)) return void (await setRedirect(client, random.pick(["dropping", "none"])));
  const pause = () => run.world.scheduler.sleep(random.below(random.pick([5, 40, 300])));
  const destination = `${WAREHOUSE}/${run.newName("moved")}`;
  const hasMoved = await (random.chance(0.4)
    ? moveTable(client, destination)
    : moveByHand(client, destination, pause));
  if (!hasMoved || random.chance(0.15)) return;
  for (const state of ["dropping", "none"] as const) {
    await pause();
    if (!(await setRedirect(client, state))) return;
  }
}

/** Whatever state the table was left in, the legal moves must lead back to none. */
export async function endRedirect(client: Client): Promise<void> {
  const state = () => stateOf(client.run.table.observer.newest.definition);
  if (state() === "ready") await setRedirect(client, "dropping");
  if (state() !== "none") await setRedirect(client, "none");
}
