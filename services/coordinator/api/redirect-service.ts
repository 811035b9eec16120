import type { MessageInitShape } from "@bufbuild/protobuf";
import { LakegateError } from "../../../lib/errors.ts";
import {
  type RedirectSchema,
  type RedirectService,
  RedirectState,
  type SetRedirectRequest,
} from "../../../lib/gen/lakegate/v1/redirect_pb.ts";
import type { Redirect } from "../../../lib/table/alteration.ts";
import type { Transition, TransitionState } from "../../../lib/table/redirect.ts";
import type { Catalog } from "../operations/catalog.ts";
import { moveTable } from "../operations/redirect/move.ts";
import { allowDestination, assertRedirectable } from "../operations/redirect/set-redirect.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { Handlers } from "./handlers.ts";

const STATES: Record<TransitionState, RedirectState> = {
  none: RedirectState.NONE,
  enabling: RedirectState.ENABLE_IN_PROGRESS,
  ready: RedirectState.READY,
  dropping: RedirectState.DROP_IN_PROGRESS,
};
/** The rules become one table property, which every reader of the log loads. */
const MAX_RULES_CHARACTERS = 16_384;

export function redirectService(catalog: Catalog): Handlers<typeof RedirectService> {
  return {
    moveTable: (request, call) =>
      catalog.tables.stream(request, async function* (table) {
        assertRedirectable(table);
        const destination = await allowDestination(catalog, table, request.destination);
        yield* moveTable(catalog, table, { destination, ...readOptions(request) }, call);
      }),
  };
}

export async function readTransition(
  catalog: Catalog,
  table: OpenTable,
  request: SetRedirectRequest,
): Promise<Transition> {
  assertRedirectable(table);
  const state = (Object.keys(STATES) as TransitionState[]).find((name) => STATES[name] === request.state);
  if (!state) throw new LakegateError("BAD_REQUEST", "give the state that the redirect is to have");
  const destination = request.destination
    ? await allowDestination(catalog, table, request.destination)
    : undefined;
  return { state, destination, ...readOptions(request) };
}

function readOptions(
  request: Pick<SetRedirectRequest, "writerOnly" | "rules">,
): Pick<Transition, "isWriterOnly" | "rules"> {
  const rules = request.rules.map(({ appName, operations }) => ({ appName, operations }));
  if (rules.some(({ appName, operations }) => appName === "" || operations.includes(""))) {
    throw new LakegateError("BAD_REQUEST", "a no-redirect rule has an empty name in it");
  }
  if (JSON.stringify(rules).length > MAX_RULES_CHARACTERS) {
    throw new LakegateError("LIMIT_EXCEEDED", `the rules take more than ${MAX_RULES_CHARACTERS} characters`);
  }
  return { isWriterOnly: request.writerOnly, rules };
}

export function describeRedirect(redirect: Redirect): MessageInitShape<typeof RedirectSchema> {
  return {
    state: STATES[redirect.state],
    destination: redirect.destination,
    writerOnly: redirect.isWriterOnly,
    rules: redirect.rules.map(({ appName, operations }) => ({ appName, operations: [...operations] })),
  };
}
