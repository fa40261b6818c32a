groups:
- name: berth
  rules:
  - alert: BerthNotScheduling
    # Not for a shadow, nor while another scheduler holds the Lease.
    expr: (max by (job) (berth_granting) == 0 unless min by (job) (berth_passive) == 1) or absent(berth_granting)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No Berth replica is binding pods.
  - alert: BerthFencesStuck
    expr: berth_unsettled_fences > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Berth cannot fence some pods. Its log names the write that is refused.
  - alert: BerthStandbyBehind
    expr: berth_ledger_lag_batches > 100
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A standby's ledger is behind, so a failover would fence every pending pod.
  - alert: BerthShardLost
    expr: berth_shards{state="lost"} > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A shard process does not answer. Its nodes are served elsewhere.
  - alert: BerthUnitAboveCap
    expr: berth_policy_unit_largest_group_pods > berth_policy_unit_max_pods
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Unit {{ $labels.unit }} of {{ $labels.policy }} holds more pods than its cap.
  - alert: BerthSchedulingErrors
    expr: rate(scheduler_schedule_attempts_total{result="error"}[5m]) > 0.1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Scheduling attempts keep ending in errors.
