import { Code } from "@connectrpc/connect";
import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { failureOf, queries } from "../api.ts";
import { Progress, useWork } from "../pages/work.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Loading, Problem } from "../parts/states.tsx";
import { keyOf, rightsOn, type Target } from "../reads.ts";

/** Such an answer does not say whether the action took effect. */
const IN_DOUBT = new Set([
  Code.Unknown,
  Code.Unavailable,
  Code.DeadlineExceeded,
  Code.Canceled,
  Code.Internal,
]);

/** A busy table never stands still, so a dry run that has just been shown anew is not checked once more. */
const FRESH_MS = 10_000;

interface ButtonProps {
  readonly target: Target;
  readonly right: "write" | "admin";
  readonly label?: string;
  readonly children: string;
  onClick(): void;
}

/** The server decides. This only spares a caller a dialog that would be refused. */
export function ActionButton({ target, right, label, children, onClick }: ButtonProps) {
  const rights = useQuery(rightsOn(target));
  const may = rights.data?.includes(right);
  return (
    <button
      type="button"
      aria-label={label}
      disabled={rights.isPending || may === false}
      title={may === false ? `That takes the ${right} right` : undefined}
      onClick={onClick}
    >
      {children}
    </button>
  );
}

export interface Action<Reply> {
  readonly target: Target;
  /** The call's name, as running work gives it. */
  readonly verb: string;
  readonly title: string;
  /** What it does, and the fields of its options. */
  readonly children: ReactNode;
  /** Whatever `call` depends on. A change of it takes another dry run. */
  readonly options: readonly unknown[];
  call(dryRun: boolean, signal?: AbortSignal): Promise<Reply>;
  /** Undefined if there is nothing to do. */
  describePlan(reply: Reply): ReactNode | undefined;
  /** For one that destroys: whether a later dry run goes beyond the one that was confirmed. */
  exceeds?(later: Reply, confirmed: Reply): boolean;
  describeResult(reply: Reply): string;
  onClose(): void;
}

/** Shows the dry run of exactly the options that are set, and acts only when that is confirmed. */
export function ActionDialog<Reply>(action: Action<Reply>) {
  const { target, verb, exceeds, onClose } = action;
  const acting = useMutation({
    mutationFn: () => action.call(false),
    onSettled() {
      const queryKey = ["table", target.table];
      // Another page would show what it had until the new answer came.
      queries.removeQueries({ queryKey, type: "inactive" });
      void queries.invalidateQueries({ queryKey });
    },
  });
  const rehearsal = useQuery({
    queryKey: ["dry run", ...keyOf(target, verb, ...action.options)],
    queryFn: ({ signal }) => action.call(true, signal),
    enabled: acting.isIdle,
    gcTime: 0,
    staleTime: 0,
    refetchOnWindowFocus: false,
  });
  const checking = useMutation({ mutationFn: () => rehearsal.refetch({ throwOnError: true }) });
  const [grownAtMs, setGrownAtMs] = useState<number>();
  const hasGrown = grownAtMs === rehearsal.dataUpdatedAt;
  const isRehearsed = rehearsal.isSuccess && !rehearsal.isFetching && !checking.isPending;
  const plan = isRehearsed ? action.describePlan(rehearsal.data) : undefined;
  const confirm = (confirmed: Reply): void => {
    if (!exceeds || (hasGrown && Date.now() - grownAtMs < FRESH_MS)) acting.mutate();
    // A callback that is given here is dropped with the dialog, so Cancel still holds.
    else
      checking.mutate(undefined, {
        onSuccess: ({ data, dataUpdatedAt }) =>
          exceeds(data as Reply, confirmed) ? setGrownAtMs(dataUpdatedAt) : acting.mutate(),
      });
  };
  return (
    <Dialog title={action.title} onClose={onClose}>
      <fieldset disabled={!acting.isIdle || checking.isPending}>{action.children}</fieldset>
      {acting.isIdle && (
        <section className="plan" aria-label="Dry run" aria-live="polite">
          <h3>Dry run</h3>
          {rehearsal.isFetching && <Loading>Working out what it would do</Loading>}
          {rehearsal.error && !rehearsal.isFetching && (
            <Problem error={rehearsal.error} onRetry={() => void rehearsal.refetch()} />
          )}
          {isRehearsed && hasGrown && (
            <p className="warning">The table has changed, so nothing was done. Confirm this instead.</p>
          )}
          {isRehearsed && (plan ?? <p>There is nothing to do.</p>)}
        </section>
      )}
      {acting.isPending && <Running table={target.table} verb={verb} />}
      {acting.isSuccess && (
        <p className="done" role="status">
          {action.describeResult(acting.data)}
        </p>
      )}
      {acting.error && <Problem error={acting.error} />}
      {acting.error && IN_DOUBT.has(failureOf(acting.error).code) && (
        <p>It may have taken effect. Look at the history before you try again.</p>
      )}
      <footer>
        <button type="button" onClick={onClose}>
          {acting.isIdle ? "Cancel" : "Close"}
        </button>
        {acting.isIdle && (
          <button
            type="button"
            className="primary"
            disabled={plan === undefined}
            onClick={() => confirm(rehearsal.data as Reply)}
          >
            {verb}
          </button>
        )}
      </footer>
    </Dialog>
  );
}

function Running({ table, verb }: { table: string; verb: string }) {
  const work = useWork(table).data?.work.findLast(({ operation }) => operation === verb);
  return (
    <div className="plan" role="status">
      <Progress progress={work?.progress} />
      <p className="quiet">It goes on if you close this dialog, and stops if you close the tab.</p>
    </div>
  );
}

export function Checkbox({
  children,
  checked,
  onChange,
}: {
  children: string;
  checked: boolean;
  onChange(checked: boolean): void;
}) {
  return (
    <label>
      <input type="checkbox" checked={checked} onChange={({ target }) => onChange(target.checked)} />{" "}
      {children}
    </label>
  );
}
