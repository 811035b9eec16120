import type { Table } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import type { Target } from "../reads.ts";
import type { Route } from "../route.ts";

/** What each of a table's pages is given. */
export interface TabProps {
  readonly table: Table;
  readonly target: Target;
  readonly route: Route;
}
