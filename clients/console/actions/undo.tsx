import { useState } from "react";
import type { HistoryEntry } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { count } from "../../../lib/words.ts";
import { api } from "../api.ts";
import { number } from "../parts/values.tsx";
import type { Target } from "../reads.ts";
import { ActionDialog, Checkbox } from "./action.tsx";

interface Props {
  readonly target: Target;
  readonly entry: HistoryEntry;
  onClose(): void;
}

/** The id lets a browser or a proxy send the request again. `randomUUID` is missing from pages without TLS. */
function useIdentity(): { writer: string; requestId: string } {
  const [requestId] = useState(() => `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`);
  return { writer: "console", requestId };
}

export function RevertDialog({ target, entry: { version, transactions }, onClose }: Props) {
  const identity = useIdentity();
  const [ofRequest, setOfRequest] = useState("");
  const request = { ...target, ...identity, version, ofRequest, allRequests: ofRequest === "" };
  return (
    <ActionDialog
      target={target}
      verb="Revert"
      title={`Revert version ${version} of ${target.table}`}
      options={[version, ofRequest]}
      call={(dryRun, signal) => api.maintenance.revert({ ...request, dryRun }, { signal })}
      describePlan={({ rowsInserted, rowsDeleted }) =>
        rowsInserted + rowsDeleted > 0n ? (
          <p>
            It would bring back {count(rowsInserted, "row")} and take away {count(rowsDeleted, "row")}. An
            update counts as one of each.
          </p>
        ) : undefined
      }
      describeResult={(reply) =>
        `Brought back ${count(reply.rowsInserted, "row")} and took away ${count(reply.rowsDeleted, "row")}. The table is at version ${reply.version}.`
      }
      onClose={onClose}
    >
      <p>Undoes what this version did to rows, and keeps everything since.</p>
      {transactions.length > 1 && (
        <label>
          Undo{" "}
          <select value={ofRequest} onChange={(event) => setOfRequest(event.target.value)}>
            <option value="">all of its {transactions.length} requests</option>
            {transactions.map(
              ({ requestId, writer, operation }) =>
                requestId && (
                  <option
                    key={requestId}
                    value={requestId}
                  >{`the ${operation} of ${writer || "an unnamed writer"}, ${requestId}`}</option>
                ),
            )}
          </select>
        </label>
      )}
    </ActionDialog>
  );
}

/** Undefined if the table has the same columns now. */
async function otherSchemaAt(
  target: Target,
  version: bigint,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const [then, now] = await Promise.all(
    [{ version }, {}].map(
      async (at) => (await api.tables.getTable({ ...target, ...at }, { signal })).table?.schema,
    ),
  );
  return then === now ? undefined : then;
}

export function RestoreDialog({ target, entry: { version }, onClose }: Props) {
  const identity = useIdentity();
  const [force, setForce] = useState(false);
  return (
    <ActionDialog
      target={target}
      verb="Restore"
      title={`Restore version ${version} of ${target.table}`}
      options={[version, force]}
      call={async (dryRun, signal) => {
        const reply = await api.maintenance.restore(
          { ...target, ...identity, version, force, dryRun },
          { signal },
        );
        return { ...reply, schema: dryRun ? await otherSchemaAt(target, version, signal) : undefined };
      }}
      exceeds={(later, confirmed) => later.version !== confirmed.version}
      describePlan={(plan) =>
        plan.version === version ? undefined : (
          <>
            <p>
              It would undo every version after {String(version)}: those up to {String(plan.version)}, and any
              that come before it lands. It would bring back {count(plan.filesRestored, "file")} and remove{" "}
              {number(plan.filesRemoved)}.
            </p>
            {plan.rowsBefore !== undefined && plan.rowsAfter !== undefined && (
              <p>
                The table would go from {number(plan.rowsBefore)} to {count(plan.rowsAfter, "row")}.
              </p>
            )}
            {plan.schema && (
              <>
                <p>The columns have changed since that version, which has</p>
                <pre className="bounded">{plan.schema}</pre>
              </>
            )}
            {plan.writersFenced.length > 0 && (
              <p className="bad">It would fence these writers: {plan.writersFenced.join(", ")}.</p>
            )}
          </>
        )
      }
      describeResult={(reply) => `Version ${reply.version} is the table as it was at version ${version}.`}
      onClose={onClose}
    >
      <p>Makes a new version with the rows and the definition of this one.</p>
      <Checkbox checked={force} onChange={setForce}>
        Undo two-phase writers' committed epochs too, and fence those writers
      </Checkbox>
    </ActionDialog>
  );
}
