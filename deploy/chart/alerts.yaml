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
  - alert: BerthLeaderBindsNothing
    # It has pods that are active, granted or newly placed, and yet no Binding has succeeded.
    expr: |
      berth_granting == 1
      and on (job, instance) increase(scheduler_pod_scheduling_attempts_count[5m]) == 0
      and on (job, instance) (
        scheduler_pending_pods{queue="active"} > 0
        or berth_open_grants > berth_unfenceable_pods
        or increase(scheduler_schedule_attempts_total{result="scheduled"}[5m]) > 0)
    for: 6m
    labels: {severity: critical}
    annotations:
      summary: Berth's leader has pods to bind, and binds none.
  - alert: BerthCommitStuck
    expr: berth_ledger_commit_age_seconds > 5
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Bindings are waiting for the ledger's disk or for a write of the Lease.
  - alert: BerthDiskHung
    expr: berth_ledger_disk_hung == 1
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: The ledger's disk does not answer on {{ $labels.instance }}.
  - alert: BerthNoStandby
    expr: berth_standbys == 0 and berth_granting == 1 and berth_serves_standbys == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No standby follows Berth's leader, so a failover would wait for a new process.
  - alert: BerthFencesStuck
    expr: berth_unsettled_fences > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Berth cannot fence some pods, and keeps room for them. Its log names them.
  - alert: BerthStandbyBehind
    expr: berth_ledger_lag_batches > 100
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A standby's ledger is behind, so a failover must fence pods before it binds.
  - alert: BerthShardLost
    expr: berth_shards{state="lost"} > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A shard process does not answer. Its nodes are served elsewhere.
  - alert: BerthUnitAboveCap
    expr: |
      berth_policy_unit_largest_group_pods > berth_policy_unit_max_pods
      unless berth_policy_unit_largest_group_pods <= berth_policy_unit_overflow_max_pods
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Unit {{ $labels.unit }} of {{ $labels.policy }} holds more pods than its cap.
  - alert: BerthPolicyPodsWaiting
    # Without a unit, every unit is at its cap.
    expr: max by (job, policy, unit) (berth_policy_waiting_pods) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Pods of {{ $labels.policy }} wait for {{ or $labels.unit "a place under a cap" }}.
  - alert: BerthPolicyOverflowInUse
    expr: max by (job, policy, unit) (berth_policy_unit_overflow_pods) > 0
    for: 6h
    labels: {severity: info}
    annotations:
      summary: Unit {{ $labels.unit }} of {{ $labels.policy }} has held pods past its cap for hours.
  - alert: BerthPolicyLikelyMistake
    # A new policy may come before its pods, and a pool may be empty for a while.
    expr: max by (job, policy, condition) (berth_policy_problem{condition!="Unreadable"}) == 1
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Policy {{ $labels.policy }} has the condition {{ $labels.condition }}, so it may not do what was meant.
  - alert: BerthPolicyUnreadable
    expr: max by (job, policy) (berth_policy_unreadable) == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: ResourcePolicy {{ $labels.policy }} cannot be read, so its new pods are held.
  - alert: BerthQueueProblem
    expr: max by (job, queue, reason) (berth_queue_problem{reason=~"Unreadable|ParentMissing|ParentCycle"}) == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Queue {{ $labels.queue }} has the problem {{ $labels.reason }}, so its new pods wait.
  - alert: BerthSchedulingErrors
    expr: rate(scheduler_schedule_attempts_total{result="error"}[5m]) > 0.1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Scheduling attempts keep ending in errors.
