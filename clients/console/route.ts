import { useEffect, useMemo, useSyncExternalStore } from "react";

// All that a page shows is named after the `#`, so that its address can be shared and no filter reaches a proxy's log.

export type Parameters = Record<string, string | bigint | undefined>;

export interface Route {
  readonly path: readonly string[];
  readonly query: URLSearchParams;
}

export function linkTo(path: readonly string[], parameters: Parameters = {}): string {
  const given = Object.entries(parameters).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, String(value)]],
  );
  const query = String(new URLSearchParams(given));
  return `#/${path.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

export function tableLink(table: string, tab?: string, parameters?: Parameters): string {
  return linkTo(["tables", table, ...(tab ? [tab] : [])], parameters);
}

/** The same page with some parameters changed. */
export function amended({ path, query }: Route, changes: Parameters): string {
  return linkTo(path, { ...Object.fromEntries(query), ...changes });
}

function subscribe(onChange: () => void): () => void {
  window.addEventListener("hashchange", onChange);
  return () => window.removeEventListener("hashchange", onChange);
}

export function useRoute(): Route {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  return useMemo(() => {
    const [, path = "", query = ""] = /^#?([^?]*)\??(.*)$/s.exec(hash) ?? [];
    return { path: path.split("/").filter(Boolean).map(decoded), query: new URLSearchParams(query) };
  }, [hash]);
}

/** A link that was cut in the middle of an escape names nothing, and the server says so. */
function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function versionIn(query: URLSearchParams, name: string): bigint | undefined {
  const text = query.get(name) ?? "";
  return /^\d{1,18}$/.test(text) ? BigInt(text) : undefined;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Lakegate`;
  }, [title]);
}
