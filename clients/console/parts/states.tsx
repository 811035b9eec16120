import { Code } from "@connectrpc/connect";
import type { UseQueryResult } from "@tanstack/react-query";
import { Component, type ReactNode } from "react";
import { failureOf } from "../api.ts";

const TITLES: Partial<Record<Code, string>> = {
  [Code.PermissionDenied]: "You lack the right",
  [Code.Unauthenticated]: "You are not signed in",
  [Code.NotFound]: "Not found",
};

/** The query's data, or else that it is loading or has failed. */
export function Loaded<Data>({
  query,
  children,
}: {
  query: UseQueryResult<Data>;
  children(data: Data): ReactNode;
}) {
  if (query.isPending) return <Loading />;
  const failure = query.error && failureOf(query.error);
  // What was shown stays through an outage, but not once the server has refused it.
  const isRefused = failure?.reason !== undefined && failure.code !== Code.Unavailable;
  if (query.data === undefined || isRefused)
    return <Problem error={query.error} onRetry={() => void query.refetch()} />;
  return (
    <>
      {failure && (
        <p className="stale" role="alert">
          The server does not answer, so this may be out of date.
        </p>
      )}
      <div aria-busy={query.isPlaceholderData}>{children(query.data)}</div>
    </>
  );
}

export function Loading({ children = "Loading" }: { children?: string }) {
  return (
    <p className="state" role="status">
      <span className="spinner" /> {children}…
    </p>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="state">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Problem({ error, onRetry }: { error: unknown; onRetry?: () => void }) {
  const { code, reason, detail } = failureOf(error);
  return (
    <div className="problem" role="alert">
      <div>
        <strong>{reason ? (TITLES[code] ?? "The server refused") : "The server does not answer"}</strong>{" "}
        <code>{reason}</code>
        <p>{detail}</p>
      </div>
      {onRetry && (
        <button type="button" onClick={onRetry}>
          Try again
        </button>
      )}
    </div>
  );
}

/** A page that cannot be drawn says so, and leaves the navigation working. */
export class Boundary extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown) {
    return { error };
  }

  override render() {
    const { error } = this.state;
    return error === undefined ? (
      this.props.children
    ) : (
      <Empty title="This page cannot be shown">{String(error)}</Empty>
    );
  }
}
