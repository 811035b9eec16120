# Every selector starts with its job, which the chart replaces with the release's own.
# docs/runbook.md has an entry under each alert's name.
groups:
  - name: lakegate-data
    rules:
      - alert: LakegateRequestsLost
        expr: max by (namespace, table) (lakegate_lost_requests{job="lakegate-coordinator"}) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} acknowledged requests are no longer in {{ $labels.table }}."
          runbook: docs/runbook.md#lakegaterequestslost

      - alert: LakegateVersionsOverwritten
        # A series begins at its first event, which increase() cannot see. The second half does.
        expr: |
          sum by (namespace, table) (
            increase(lakegate_overwritten_versions_total{job="lakegate-coordinator"}[1h]) > 0
            or
            lakegate_overwritten_versions_total{job="lakegate-coordinator"} > 0
              unless last_over_time(lakegate_overwritten_versions_total{job="lakegate-coordinator"}[1h] offset 1h)
          )
        labels: { severity: warning }
        annotations:
          summary: Another engine has overwritten a version of {{ $labels.table }}.
          runbook: docs/runbook.md#lakegateversionsoverwritten

  - name: lakegate-availability
    rules:
      - alert: LakegateDown
        expr: absent(up{job="lakegate-coordinator"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No coordinator answers, so nothing can commit.
          runbook: docs/runbook.md#lakegatedown

      - alert: LakegateNoRewriter
        expr: absent(up{job="lakegate-rewriter"} == 1)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No rewriter answers, so the coordinators do all row work themselves.
          runbook: docs/runbook.md#lakegatenorewriter

      - alert: LakegateRedisUnreachable
        expr: lakegate_redis_up{job="lakegate-coordinator"} == 0 or lakegate_redis_up{job="lakegate-rewriter"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis."
          runbook: docs/runbook.md#lakegateredisunreachable

      - alert: LakegateOutcomesUnknown
        # A series begins at its first event, which increase() cannot see. The second half does.
        expr: |
          sum by (namespace, table) (
            increase(lakegate_commits_total{job="lakegate-coordinator",outcome="unknown"}[10m]) > 0
            or
            lakegate_commits_total{job="lakegate-coordinator",outcome="unknown"} > 0
              unless last_over_time(lakegate_commits_total{job="lakegate-coordinator",outcome="unknown"}[1h] offset 10m)
          )
        labels: { severity: warning }
        annotations:
          summary: Storage did not say whether a commit to {{ $labels.table }} landed.
          runbook: docs/runbook.md#lakegateoutcomesunknown

      - alert: LakegateWritesFailing
        expr: |
          sum by (namespace, table) (rate(lakegate_commits_total{job="lakegate-coordinator",outcome="failed"}[5m]))
            / sum by (namespace, table) (rate(lakegate_commits_total{job="lakegate-coordinator"}[5m]))
            > 0.1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the writes to {{ $labels.table }} fail, conflicts aside."
          runbook: docs/runbook.md#lakegatewritesfailing

  - name: lakegate-conflicts
    rules:
      - alert: LakegateConflictRateHigh
        expr: |
          (sum by (namespace, table) (rate(lakegate_commits_total{job="lakegate-coordinator",outcome="conflict"}[10m])) > 0.01)
            / sum by (namespace, table) (rate(lakegate_commits_total{job="lakegate-coordinator"}[10m]))
            > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the writes to {{ $labels.table }} are refused as conflicts."
          runbook: docs/runbook.md#lakegateconflictratehigh

      - alert: LakegateRowChecksUnanswered
        expr: |
          sum by (namespace, table, cause) (
            rate(lakegate_row_tier_fallbacks_total{job="lakegate-coordinator",cause!="disabled"}[10m])
          ) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Row checks on {{ $labels.table }} give no answer ({{ $labels.cause }}), so harmless transactions may be refused.
          runbook: docs/runbook.md#lakegaterowchecksunanswered

  - name: lakegate-progress
    rules:
      - alert: LakegateCommitsSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, le) (
            rate(lakegate_commit_duration_seconds_bucket{job="lakegate-coordinator",operation="commit"}[5m])
          )) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One commit in a hundred takes more than 10 seconds.
          runbook: docs/runbook.md#lakegatecommitsslow

      - alert: LakegateCommitBacklog
        expr: lakegate_commit_queue_depth{job="lakegate-coordinator"} > 5000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} transactions wait on {{ $labels.instance }}."
          runbook: docs/runbook.md#lakegatecommitbacklog

      - alert: LakegateTaskBacklog
        expr: max by (namespace, queue) (lakegate_task_queue_depth{job="lakegate-coordinator"}) > 100
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} tasks wait in the {{ $labels.queue }} queue."
          runbook: docs/runbook.md#lakegatetaskbacklog

      - alert: LakegateEpochStuck
        # A table whose writer has died is soon unloaded, and its series ends. So this goes by the last report.
        expr: |
          time() - last_over_time(
            min by (namespace, table) (time() - lakegate_prepared_epoch_age_seconds{job="lakegate-coordinator"})[6h:1m]
          ) > 1800
          and last_over_time(
            max by (namespace, table) (lakegate_prepared_epoch_age_seconds{job="lakegate-coordinator"})[6h:1m]
          ) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An epoch of {{ $labels.table }} has been prepared for more than 30 minutes.
          runbook: docs/runbook.md#lakegateepochstuck

      - alert: LakegateUpkeepBehind
        # Every table that takes part is visited at least daily. One that has never had its upkeep reports 0.
        expr: |
          time() - max by (namespace, table) (lakegate_table_last_upkeep_timestamp_seconds{job="lakegate-coordinator"})
            > 2 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} has had no upkeep for more than two days."
          runbook: docs/runbook.md#lakegateupkeepbehind
