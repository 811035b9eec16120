import { keepPreviousData, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import pLimit from "p-limit";
import { type ReactNode, useEffect, useState } from "react";
import { sumBy } from "../../../lib/collections.ts";
import type { Table } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { count } from "../../../lib/words.ts";
import { api, queries } from "../api.ts";
import { Pager } from "../parts/layout.tsx";
import { Empty, Loaded, Loading } from "../parts/states.tsx";
import { amended, type Route, useTitle } from "../route.ts";
import { Glances, glanceOf, needsCare, TABLES_AT_ONCE } from "./glances.tsx";

const PAGE_SIZE = 25;
const EXAMINED_AT_ONCE = 100;
const TYPING_MS = 150;

interface ListProps {
  readonly route: Route;
  readonly search: string;
  readonly pageToken: string;
  /** To be drawn once the tables that match `search` are. */
  readonly children?: ReactNode;
}

export function TablesPage({ route }: { route: Route }) {
  useTitle("Tables");
  const [search, pageToken] = [route.query.get("search") ?? "", route.query.get("after") ?? ""];
  const List = route.query.has("care") ? InNeed : All;
  // The list follows the typing, so Enter waits for the list of what was typed.
  const [entered, setEntered] = useState<string>();
  return (
    <>
      <header className="heading">
        <h1>Tables</h1>
        <Search route={route} search={search} onEnter={setEntered} />
        <nav className="segments" aria-label="Which tables">
          <a href={amended(route, { care: undefined, after: undefined })} aria-current={List === All}>
            All
          </a>
          <a href={amended(route, { care: "", after: undefined })} aria-current={List === InNeed}>
            In need of care
          </a>
        </nav>
      </header>
      <section className="card" aria-label="Tables">
        <List route={route} search={search} pageToken={pageToken}>
          {entered === search && <FocusOnFirstRow />}
        </List>
      </section>
    </>
  );
}

function FocusOnFirstRow() {
  useEffect(() => document.querySelector<HTMLElement>("[data-row]")?.focus(), []);
  return null;
}

function All(props: ListProps) {
  const { search, pageToken } = props;
  const page = useQuery({
    queryKey: ["tables", search, pageToken],
    queryFn: ({ signal }) => api.tables.listTables({ search, pageToken, pageSize: PAGE_SIZE }, { signal }),
    placeholderData: keepPreviousData,
  });
  return (
    <Loaded query={page}>
      {({ tables, nextPageToken }) => (
        <>
          {tables.length > 0 ? (
            <Glances tables={tables} />
          ) : (
            <NoTables isFiltered={search + pageToken !== ""} />
          )}
          {!page.isPlaceholderData && props.children}
          <Pages {...props} nextPageToken={nextPageToken} />
        </>
      )}
    </Loaded>
  );
}

/** Health is worked out when it is asked for, so this goes through the tables until it has found a page of them. */
function InNeed(props: ListProps) {
  const { search, pageToken } = props;
  const survey = useInfiniteQuery({
    queryKey: ["tables in need", search, pageToken],
    initialPageParam: pageToken,
    async queryFn({ pageParam, signal }) {
      const page = await api.tables.listTables(
        { search, pageToken: pageParam, pageSize: EXAMINED_AT_ONCE },
        { signal },
      );
      // Nothing stops a fetch that no component waits for, so only a few are begun at a time.
      const inTurn = pLimit(TABLES_AT_ONCE);
      const judge = (table: Table): Promise<boolean> => {
        signal.throwIfAborted();
        // A table that cannot be examined needs care too.
        return queries.fetchQuery(glanceOf(table)).then(needsCare, () => true);
      };
      const verdicts = await Promise.all(page.tables.map((table) => inTurn(judge, table)));
      return {
        found: page.tables.filter((_, index) => verdicts[index]),
        examined: page.tables.length,
        next: page.nextPageToken,
      };
    },
    getNextPageParam: ({ next }) => next || undefined,
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const { hasNextPage, isFetching, isError, fetchNextPage } = survey;
  const pages = survey.data?.pages ?? [];
  const found = pages.flatMap((page) => page.found);
  const goesOn = hasNextPage && found.length < PAGE_SIZE && !isError;
  useEffect(() => {
    if (goesOn && !isFetching) void fetchNextPage();
  }, [goesOn, isFetching, fetchNextPage]);
  const examined = count(
    sumBy(pages, (page) => page.examined),
    "table",
  );
  return (
    <Loaded query={survey}>
      {() => (
        <>
          {found.length > 0 && <Glances tables={found} />}
          {found.length > 0 && props.children}
          {goesOn && <Loading>{`Looked at ${examined} so far`}</Loading>}
          {!hasNextPage && found.length === 0 && (
            <Empty title="No table needs care">
              Of {examined}, none has a pressing step or a conflict within a day.
            </Empty>
          )}
          {!goesOn && <Pages {...props} nextPageToken={pages.at(-1)?.next ?? ""} />}
        </>
      )}
    </Loaded>
  );
}

function Pages({ route, pageToken, nextPageToken }: ListProps & { nextPageToken: string }) {
  return (
    <Pager
      links={{
        "First page": pageToken !== "" && amended(route, { after: undefined }),
        "Next page": nextPageToken !== "" && amended(route, { after: nextPageToken }),
      }}
    />
  );
}

interface SearchProps extends Pick<ListProps, "route" | "search"> {
  /** Hears the text at Enter, and undefined once the user has gone on. */
  onEnter(text: string | undefined): void;
}

function Search({ route, search, onEnter }: SearchProps) {
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return undefined;
    if (typed === search) return setTyped(undefined);
    const show = (): void =>
      location.replace(amended(route, { search: typed || undefined, after: undefined }));
    const timer = setTimeout(show, TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed, search, route]);
  return (
    <input
      type="search"
      className="search"
      aria-label="Search tables"
      placeholder="Search tables  ( / )"
      maxLength={200}
      spellCheck={false}
      value={typed ?? search}
      onChange={({ target }) => setTyped(target.value)}
      onKeyDown={({ key, currentTarget }) => onEnter(key === "Enter" ? currentTarget.value : undefined)}
      onBlur={() => onEnter(undefined)}
    />
  );
}

function NoTables({ isFiltered }: { isFiltered: boolean }) {
  if (isFiltered)
    return <Empty title="No table matches">Only the tables that you may read are listed.</Empty>;
  return (
    <Empty title="There are no tables that you may read">
      Make one with <code>lakegate create shop.orders --from orders.csv</code>, or name one that exists with{" "}
      <code>lakegate register</code>.
    </Empty>
  );
}
