# promtool test rules deploy/alerts.test.yaml
rule_files: [helm/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: an overwrite is reported for an hour, and a loss for as long as a coordinator reports it
    interval: 1m
    input_series:
      - {
          series: 'lakegate_overwritten_versions_total{job="lakegate-coordinator",table="shop.orders"}',
          values: _x4 1x120,
        }
      - {
          series: 'lakegate_lost_requests{job="lakegate-coordinator",table="shop.orders"}',
          values: _x4 2x120,
        }
    alert_rule_test:
      - { eval_time: 2m, alertname: LakegateVersionsOverwritten }
      - { eval_time: 2m, alertname: LakegateRequestsLost }
      - eval_time: 6m
        alertname: LakegateVersionsOverwritten
        exp_alerts:
          - exp_labels: { severity: warning, table: shop.orders }
            exp_annotations:
              summary: Another engine has overwritten a version of shop.orders.
              runbook: docs/runbook.md#lakegateversionsoverwritten
      - { eval_time: 70m, alertname: LakegateVersionsOverwritten }
      - eval_time: 70m
        alertname: LakegateRequestsLost
        exp_alerts:
          - exp_labels: { severity: critical, table: shop.orders }
            exp_annotations:
              summary: 2 acknowledged requests are no longer in shop.orders.
              runbook: docs/runbook.md#lakegaterequestslost

  - name: one replica of each kind is enough, and none is not
    interval: 1m
    input_series:
      - { series: 'up{job="lakegate-coordinator",instance="a"}', values: 0x30 }
      - { series: 'up{job="lakegate-coordinator",instance="b"}', values: 1x10 0x20 }
      - { series: 'up{job="lakegate-rewriter",instance="c"}', values: 1x10 stale }
    alert_rule_test:
      - { eval_time: 12m, alertname: LakegateDown }
      - eval_time: 14m
        alertname: LakegateDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No coordinator answers, so nothing can commit.
              runbook: docs/runbook.md#lakegatedown
      - { eval_time: 14m, alertname: LakegateNoRewriter }
      - eval_time: 17m
        alertname: LakegateNoRewriter
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No rewriter answers, so the coordinators do all row work themselves.
              runbook: docs/runbook.md#lakegatenorewriter

  - name: a restart of Redis is quiet, and a lasting loss is not
    interval: 1m
    input_series:
      - { series: 'lakegate_redis_up{job="lakegate-coordinator",instance="a"}', values: 1 0 1 1 1 1 }
      - { series: 'lakegate_redis_up{job="lakegate-rewriter",instance="c"}', values: 1 0 0 0 0 0 }
    alert_rule_test:
      - { eval_time: 2m, alertname: LakegateRedisUnreachable }
      - eval_time: 4m
        alertname: LakegateRedisUnreachable
        exp_alerts:
          - exp_labels: { severity: warning, job: lakegate-rewriter, instance: c }
            exp_annotations:
              summary: c cannot reach Redis.
              runbook: docs/runbook.md#lakegateredisunreachable

  - name: the first unknown outcome is seen as well as a later one
    interval: 1m
    input_series:
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="shop.orders",outcome="unknown"}'
        values: _x4 1x25 2x20
    alert_rule_test:
      - { eval_time: 2m, alertname: LakegateOutcomesUnknown }
      - eval_time: 6m
        alertname: LakegateOutcomesUnknown
        exp_alerts: &unknown
          - exp_labels: { severity: warning, table: shop.orders }
            exp_annotations:
              summary: Storage did not say whether a commit to shop.orders landed.
              runbook: docs/runbook.md#lakegateoutcomesunknown
      - { eval_time: 25m, alertname: LakegateOutcomesUnknown }
      - { eval_time: 33m, alertname: LakegateOutcomesUnknown, exp_alerts: *unknown }
      - { eval_time: 45m, alertname: LakegateOutcomesUnknown }

  - name: failures and conflicts are shares of each table's own writes
    interval: 1m
    input_series:
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="hot",outcome="committed"}'
        values: 0+30x30
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="hot",outcome="conflict"}'
        values: 0+30x30
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="broken",outcome="committed"}'
        values: 0+45x30
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="broken",outcome="failed"}'
        values: 0+15x30
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="busy",outcome="committed"}'
        values: 0+6000x30
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="busy",outcome="conflict"}'
        values: 0+600x30
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="busy",outcome="failed"}'
        values: 0+60x30
      - series: 'lakegate_commits_total{job="lakegate-coordinator",table="quiet",outcome="conflict"}'
        values: 0+0.2x30
    alert_rule_test:
      - { eval_time: 10m, alertname: LakegateConflictRateHigh }
      - eval_time: 25m
        alertname: LakegateConflictRateHigh
        exp_alerts:
          - exp_labels: { severity: warning, table: hot }
            exp_annotations:
              summary: 50% of the writes to hot are refused as conflicts.
              runbook: docs/runbook.md#lakegateconflictratehigh
      - { eval_time: 5m, alertname: LakegateWritesFailing }
      - eval_time: 25m
        alertname: LakegateWritesFailing
        exp_alerts:
          - exp_labels: { severity: critical, table: broken }
            exp_annotations:
              summary: 25% of the writes to broken fail, conflicts aside.
              runbook: docs/runbook.md#lakegatewritesfailing

  - name: a row tier that is switched off, or failed once, is no fault
    interval: 1m
    input_series:
      - series: 'lakegate_row_tier_fallbacks_total{job="lakegate-coordinator",table="a",cause="disabled"}'
        values: 0+5x30
      - series: 'lakegate_row_tier_fallbacks_total{job="lakegate-coordinator",table="b",cause="timeout"}'
        values: 0+5x30
      - series: 'lakegate_row_tier_fallbacks_total{job="lakegate-coordinator",table="c",cause="error"}'
        values: 1x15 2x15
    alert_rule_test:
      - eval_time: 20m
        alertname: LakegateRowChecksUnanswered
        exp_alerts:
          - exp_labels: { severity: warning, table: b, cause: timeout }
            exp_annotations:
              summary: Row checks on b give no answer (timeout), so harmless transactions may be refused.
              runbook: docs/runbook.md#lakegaterowchecksunanswered

  - name: slow merges are expected, and slow commits are not
    interval: 1m
    input_series:
      - series: 'lakegate_commit_duration_seconds_bucket{job="lakegate-coordinator",operation="merge",le="1"}'
        values: 0x60
      - series: 'lakegate_commit_duration_seconds_bucket{job="lakegate-coordinator",operation="merge",le="60"}'
        values: 0+10x60
      - series: 'lakegate_commit_duration_seconds_bucket{job="lakegate-coordinator",operation="merge",le="+Inf"}'
        values: 0+10x60
      - series: 'lakegate_commit_duration_seconds_bucket{job="lakegate-coordinator",operation="commit",le="1"}'
        values: 0+100x29 3000+90x30
      - series: 'lakegate_commit_duration_seconds_bucket{job="lakegate-coordinator",operation="commit",le="60"}'
        values: 0+100x60
      - series: 'lakegate_commit_duration_seconds_bucket{job="lakegate-coordinator",operation="commit",le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - { eval_time: 30m, alertname: LakegateCommitsSlow }
      - eval_time: 55m
        alertname: LakegateCommitsSlow
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: One commit in a hundred takes more than 10 seconds.
              runbook: docs/runbook.md#lakegatecommitsslow

  - name: a burst is quiet, and a shared queue counts once however many report it
    interval: 1m
    input_series:
      - { series: 'lakegate_commit_queue_depth{job="lakegate-coordinator",instance="a"}', values: 6000x20 }
      - {
          series: 'lakegate_commit_queue_depth{job="lakegate-coordinator",instance="b"}',
          values: 0x12 9000x8,
        }
      - {
          series: 'lakegate_task_queue_depth{job="lakegate-coordinator",instance="a",queue="quick"}',
          values: 60x20,
        }
      - {
          series: 'lakegate_task_queue_depth{job="lakegate-coordinator",instance="b",queue="quick"}',
          values: 60x20,
        }
      - {
          series: 'lakegate_task_queue_depth{job="lakegate-coordinator",instance="a",queue="slow"}',
          values: 150x20,
        }
      - {
          series: 'lakegate_task_queue_depth{job="lakegate-coordinator",instance="b",queue="slow"}',
          values: 150x20,
        }
    alert_rule_test:
      - eval_time: 15m
        alertname: LakegateCommitBacklog
        exp_alerts:
          - exp_labels: { severity: warning, job: lakegate-coordinator, instance: a }
            exp_annotations:
              summary: 6000 transactions wait on a.
              runbook: docs/runbook.md#lakegatecommitbacklog
      - { eval_time: 5m, alertname: LakegateTaskBacklog }
      - eval_time: 15m
        alertname: LakegateTaskBacklog
        exp_alerts:
          - exp_labels: { severity: warning, queue: slow }
            exp_annotations:
              summary: 150 tasks wait in the slow queue.
              runbook: docs/runbook.md#lakegatetaskbacklog

  - name: an epoch that only grows older is stuck
    interval: 1m
    input_series:
      - {
          series: 'lakegate_prepared_epoch_age_seconds{job="lakegate-coordinator",table="a"}',
          values: 0+60x40,
        }
      - {
          series: 'lakegate_prepared_epoch_age_seconds{job="lakegate-coordinator",table="b"}',
          values: 0+60x20 0+60x20,
        }
    alert_rule_test:
      - { eval_time: 30m, alertname: LakegateEpochStuck }
      - eval_time: 38m
        alertname: LakegateEpochStuck
        exp_alerts:
          - exp_labels: { severity: warning, table: a }
            exp_annotations:
              summary: An epoch of a has been prepared for more than 30 minutes.
              runbook: docs/runbook.md#lakegateepochstuck

  - name: an epoch stays stuck when its table is unloaded, until some owner reports it gone
    interval: 1m
    input_series:
      - series: 'lakegate_prepared_epoch_age_seconds{job="lakegate-coordinator",instance="a",table="abandoned"}'
        values: 0+60x10 stale
      - series: 'lakegate_prepared_epoch_age_seconds{job="lakegate-coordinator",instance="b",table="abandoned"}'
        values: _x50 0x10 stale
      - series: 'lakegate_prepared_epoch_age_seconds{job="lakegate-coordinator",instance="a",table="finished"}'
        values: 0+60x3 0x10 stale
    alert_rule_test:
      - { eval_time: 30m, alertname: LakegateEpochStuck }
      - eval_time: 49m
        alertname: LakegateEpochStuck
        exp_alerts:
          - exp_labels: { severity: warning, table: abandoned }
            exp_annotations:
              summary: An epoch of abandoned has been prepared for more than 30 minutes.
              runbook: docs/runbook.md#lakegateepochstuck
      - { eval_time: 52m, alertname: LakegateEpochStuck }
      - { eval_time: 120m, alertname: LakegateEpochStuck }

  - name: upkeep is behind two days after the last visit that any coordinator knows of
    interval: 5m
    input_series:
      - series: 'lakegate_table_last_upkeep_timestamp_seconds{job="lakegate-coordinator",instance="a",table="stuck"}'
        values: 3600x620
      - series: 'lakegate_table_last_upkeep_timestamp_seconds{job="lakegate-coordinator",instance="a",table="moved"}'
        values: 3600x620
      - series: 'lakegate_table_last_upkeep_timestamp_seconds{job="lakegate-coordinator",instance="b",table="moved"}'
        values: 3600x299 90000x320
      - series: 'lakegate_table_last_upkeep_timestamp_seconds{job="lakegate-coordinator",instance="a",table="new"}'
        values: _x599 0x3 181000x17
    alert_rule_test:
      - { eval_time: 49h30m, alertname: LakegateUpkeepBehind }
      - eval_time: 50h10m
        alertname: LakegateUpkeepBehind
        exp_alerts:
          - exp_labels: { severity: warning, table: stuck }
            exp_annotations:
              summary: stuck has had no upkeep for more than two days.
              runbook: docs/runbook.md#lakegateupkeepbehind
