import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import type { VacuumResponse } from "../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { count, formatBytes } from "../../../lib/words.ts";
import { api } from "../api.ts";
import { DAY_MS, HOUR_MS, type Target } from "../reads.ts";
import { ActionButton, ActionDialog, Checkbox } from "./action.tsx";

const MAX_PATHS_SHOWN = 200;
const RETENTIONS = {
  "30 days": 30 * DAY_MS,
  "7 days": 7 * DAY_MS,
  "1 day": DAY_MS,
  "1 hour": HOUR_MS,
  "only the newest version": 0,
};

interface DialogProps {
  readonly target: Target;
  onClose(): void;
}

function Opener({
  target,
  right,
  verb,
  Dialog,
}: {
  target: Target;
  right: "write" | "admin";
  verb: string;
  Dialog(props: DialogProps): ReactNode;
}) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <ActionButton target={target} right={right} onClick={() => setOpen(true)}>{`${verb}…`}</ActionButton>
      {isOpen && <Dialog target={target} onClose={() => setOpen(false)} />}
    </>
  );
}

export function OptimizeButton({ target }: { target: Target }) {
  return <Opener target={target} right="write" verb="Optimize" Dialog={OptimizeDialog} />;
}

export function VacuumButton({ target }: { target: Target }) {
  return <Opener target={target} right="admin" verb="Vacuum" Dialog={VacuumDialog} />;
}

function files(amount: bigint, bytes: bigint): string {
  return `${count(amount, "file")} (${formatBytes(bytes)})`;
}

function OptimizeDialog({ target, onClose }: DialogProps) {
  const [purgeDeletes, setPurgeDeletes] = useState(false);
  return (
    <ActionDialog
      target={target}
      verb="Optimize"
      title={`Optimize ${target.table}`}
      options={[purgeDeletes]}
      call={(dryRun, signal) => api.maintenance.optimize({ ...target, purgeDeletes, dryRun }, { signal })}
      describePlan={({ filesRemoved, bytesRemoved, filesAdded }) =>
        filesRemoved > 0n ? (
          <p>
            It would rewrite {files(filesRemoved, bytesRemoved)} as about {count(filesAdded, "file")}.
          </p>
        ) : undefined
      }
      describeResult={(reply) =>
        `Rewrote ${files(reply.filesRemoved, reply.bytesRemoved)} as ${files(reply.filesAdded, reply.bytesAdded)}. The table is at version ${reply.version}.`
      }
      onClose={onClose}
    >
      <p>Merges small files and drops deleted rows from them. No row changes, and no writer is aborted.</p>
      <Checkbox checked={purgeDeletes} onChange={setPurgeDeletes}>
        Rewrite every file that has deleted rows, however few
      </Checkbox>
    </ActionDialog>
  );
}

function VacuumDialog({ target, onClose }: DialogProps) {
  const [retentionMs, setRetentionMs] = useState("");
  const [force, setForce] = useState(false);
  const retention = retentionMs === "" ? undefined : durationFromMs(Number(retentionMs));
  return (
    <ActionDialog
      target={target}
      verb="Vacuum"
      title={`Vacuum ${target.table}`}
      options={[retentionMs, force]}
      call={(dryRun, signal) => api.maintenance.vacuum({ ...target, retention, force, dryRun }, { signal })}
      describePlan={(plan) =>
        plan.filesDeleted + plan.versionsExpired + plan.stagingFilesDeleted > 0n ? (
          <VacuumPlan plan={plan} />
        ) : undefined
      }
      exceeds={(later, confirmed) =>
        later.filesDeleted > confirmed.filesDeleted || later.versionsExpired > confirmed.versionsExpired
      }
      describeResult={({ filesDeleted, bytesDeleted, versionsExpired, filesLeft }) =>
        `Deleted ${files(filesDeleted, bytesDeleted)} and expired ${count(versionsExpired, "version")}.${filesLeft > 0n ? ` Run it again for ${count(filesLeft, "more file")}.` : ""}`
      }
      onClose={onClose}
    >
      <p>
        Deletes the files that no retained version needs. <strong>That cannot be undone.</strong>
      </p>
      <label>
        Keep{" "}
        <select value={retentionMs} onChange={(event) => setRetentionMs(event.target.value)}>
          <option value="">the table's own retention</option>
          {Object.entries(RETENTIONS).map(([label, ms]) => (
            <option key={label} value={ms}>
              {label}
            </option>
          ))}
        </select>
      </label>
      {retention && (
        <Checkbox checked={force} onChange={setForce}>
          Force less than the table's own, although running jobs may still need those files
        </Checkbox>
      )}
    </ActionDialog>
  );
}

function VacuumPlan({ plan }: { plan: VacuumResponse }) {
  const { filesDeleted, bytesDeleted, versionsExpired, stagingFilesDeleted, paths } = plan;
  return (
    <>
      <p>
        It would delete {files(filesDeleted, bytesDeleted)} and expire {count(versionsExpired, "version")}.
        {stagingFilesDeleted > 0n &&
          ` It would also delete ${count(stagingFilesDeleted, "abandoned staging file")}.`}
      </p>
      {paths.length > 0 && (
        <details>
          <summary>
            {filesDeleted > MAX_PATHS_SHOWN ? `The first ${MAX_PATHS_SHOWN} files` : "The files"}
          </summary>
          <pre className="bounded">{paths.slice(0, MAX_PATHS_SHOWN).join("\n")}</pre>
        </details>
      )}
    </>
  );
}
