import { useQuery } from "@tanstack/react-query";
import { conflictDeed, deciderOf } from "../../../lib/conflict-words.ts";
import type { Conflict } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import { api } from "../api.ts";
import { Badge, Card, Facts } from "../parts/layout.tsx";
import { Loaded } from "../parts/states.tsx";
import { Instant, Name } from "../parts/values.tsx";
import { keyOf, type Target } from "../reads.ts";
import { tableLink } from "../route.ts";

export function ConflictDetail({ target, id }: { target: Target; id: string }) {
  const explained = useQuery({
    queryKey: keyOf(target, "conflict", id),
    queryFn: ({ signal }) => api.insight.getConflict({ ...target, id }, { signal }),
    refetchOnWindowFocus: false,
  });
  const reason = explained.data?.conflict?.reason;
  return (
    <div className="aside">
      <Card title="What happened" tools={reason && <Badge tone="bad">{reason}</Badge>}>
        <Loaded query={explained}>
          {({ conflict, whyNoRow }) =>
            conflict && <Explanation table={target.table} conflict={conflict} whyNoRow={whyNoRow} />
          }
        </Loaded>
      </Card>
    </div>
  );
}

function Explanation({ table, conflict, whyNoRow }: { table: string; conflict: Conflict; whyNoRow: string }) {
  const { reason, tier, fallback, predicate, row, readVersion, winningVersion, valuesOmitted } = conflict;
  const versionLink = (version: bigint) => (
    <a href={tableLink(table, "history", { from: version })}>version {String(version)}</a>
  );
  return (
    <div className="padded">
      <p className="story">
        <strong>
          <Name>{conflict.loser}</Name>
        </strong>{" "}
        was refused.{" "}
        {winningVersion === undefined ? (
          conflict.message
        ) : (
          <>
            In {versionLink(winningVersion)},{" "}
            <strong>
              <Name>{conflict.winner}</Name>
            </strong>{" "}
            {conflictDeed(reason, tier)}.
          </>
        )}
      </p>
      {predicate && (
        <>
          <h3>Predicate</h3>
          <pre>{predicate}</pre>
          {valuesOmitted && predicate.includes("?") && (
            <p className="quiet">Stored conflicts hold no values, so each literal shows as ?.</p>
          )}
        </>
      )}
      <h3>Row</h3>
      {row ? <pre>{row}</pre> : <p className="quiet">{whyNoRow}</p>}
      <h3>What to do</h3>
      <p className="remedy">{conflict.advice}</p>
      <Facts
        facts={{
          Operation: conflict.operation,
          Time: <Instant time={conflict.time} />,
          "It had read": readVersion > 0n && versionLink(readVersion),
          "Decided by": deciderOf(tier, fallback),
          File: conflict.file && <code>{conflict.file}</code>,
          Request: conflict.requestId && <code>{conflict.requestId}</code>,
          Link: <a href={tableLink(table, "conflicts", { id: conflict.id })}>to this conflict</a>,
        }}
      />
    </div>
  );
}
