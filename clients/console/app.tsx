import { Code } from "@connectrpc/connect";
import { useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { api, CALLER_KEY, failureOf, hasToken, setToken } from "./api.ts";
import { SHORTCUTS } from "./keys.ts";
import { SignIn } from "./pages/sign-in.tsx";
import { TablePage } from "./pages/table.tsx";
import { TablesPage } from "./pages/tables.tsx";
import { WorkPage } from "./pages/work.tsx";
import { Dialog } from "./parts/dialog.tsx";
import { Facts } from "./parts/layout.tsx";
import { Boundary, Empty, Loaded } from "./parts/states.tsx";
import { type Route, useRoute } from "./route.ts";

export function App() {
  const route = useRoute();
  const caller = useQuery({
    queryKey: CALLER_KEY,
    queryFn: ({ signal }) => api.insight.getCaller({}, { signal }),
    staleTime: Infinity,
  });
  const failure = caller.error && failureOf(caller.error);
  const [showsKeys, setShowsKeys] = useState(false);
  const main = useRef<HTMLElement>(null);
  const [section, name] = route.path;
  const page = `${section}/${name}`;
  // As after a real change of page, the keyboard and a screen reader start from the top of the new one.
  useEffect(() => {
    if (page && !main.current?.contains(document.activeElement)) main.current?.focus();
    window.scrollTo(0, 0);
  }, [page]);

  // Behind a proxy that changes the Host header, only a request with a token passes for the console's own.
  if (failure?.code === Code.Unauthenticated || failure?.code === Code.PermissionDenied)
    return <SignIn refusal={hasToken() ? failure.detail : undefined} />;
  return (
    <>
      <header className="bar">
        <a className="brand" href="#/">
          <img src="console/icon.svg" alt="" width="24" height="24" /> Lakegate
        </a>
        <nav className="sections" aria-label="Sections">
          <a href="#/" aria-keyshortcuts="t" aria-current={section !== "work" && "page"}>
            Tables
          </a>
          <a href="#/work" aria-keyshortcuts="w" aria-current={section === "work" && "page"}>
            Running work
          </a>
        </nav>
        <span className="who">{caller.data && (caller.data.principal ?? "Authentication is off")}</span>
        {hasToken() && (
          <button type="button" onClick={() => setToken(undefined)}>
            Sign out
          </button>
        )}
        <button type="button" aria-keyshortcuts="?" onClick={() => setShowsKeys(true)}>
          Keys
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        <Boundary key={page}>
          <Loaded query={caller}>{() => <Page route={route} />}</Loaded>
        </Boundary>
      </main>
      {showsKeys && (
        <Dialog title="Keys" onClose={() => setShowsKeys(false)}>
          <Facts facts={SHORTCUTS} />
          <footer>
            <button type="button" onClick={() => setShowsKeys(false)}>
              Close
            </button>
          </footer>
        </Dialog>
      )}
    </>
  );
}

function Page({ route }: { route: Route }) {
  const [section = "tables", name] = route.path;
  if (section === "work") return <WorkPage />;
  if (section === "tables")
    return name ? <TablePage name={name} route={route} /> : <TablesPage route={route} />;
  return (
    <Empty title="There is no such page">
      <a href="#/">See the tables</a>
    </Empty>
  );
}
