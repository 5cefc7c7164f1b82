# For `promtool test rules`. Each alert is quiet at first, and then fires for `bad` alone.
rule_files: [rules.yaml]
tests:
  # A replica that stands by is not enough.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_leader{pod="a"}', values: 1+0x10 stale}
      - {series: 'fdb_operator_leader{pod="b"}', values: 0+0x60}
    promql_expr_test:
      - {expr: &FdbOperatorDown 'count by (name) (ALERTS{alertname="FdbOperatorDown", alertstate="firing"})', eval_time: 14m, exp_samples: []}
      - {expr: *FdbOperatorDown, eval_time: 20m, exp_samples: [{labels: '{}', value: 1}]}
  # Not while it is being created, nor when it was stopped on purpose.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_cluster_condition{namespace="prod", name="bad", condition="Available"}', values: 1 1 0+0x20}
      - {series: 'fdb_operator_cluster_latest_reconciled_status{namespace="prod", name="bad"}', values: 1+0x60}
      - {series: 'fdb_operator_cluster_condition{namespace="prod", name="new", condition="Available"}', values: 1 1 0+0x20}
      - {series: 'fdb_operator_cluster_latest_reconciled_status{namespace="prod", name="new"}', values: 0+0x60}
      - {series: 'fdb_operator_cluster_condition{namespace="prod", name="stopped", condition="Available"}', values: 1 1 0+0x20}
      - {series: 'fdb_operator_cluster_latest_reconciled_status{namespace="prod", name="stopped"}', values: 1+0x60}
      - {series: 'fdb_operator_waits{namespace="prod", name="stopped", reason="Stopped"}', values: 1+0x60}
    promql_expr_test:
      - {expr: &FdbUnavailable 'count by (name) (ALERTS{alertname="FdbUnavailable", alertstate="firing"})', eval_time: 3m, exp_samples: []}
      - {expr: *FdbUnavailable, eval_time: 5m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # Single redundancy is meant to bear nothing.
  - interval: 1m
    input_series:
      - {series: 'fdb_database_fault_tolerance{namespace="prod", name="bad"}', values: 0+0x60}
      - {series: 'fdb_database_configured_fault_tolerance{namespace="prod", name="bad"}', values: 1+0x60}
      - {series: 'fdb_database_fault_tolerance{namespace="prod", name="single"}', values: 0+0x60}
      - {series: 'fdb_database_configured_fault_tolerance{namespace="prod", name="single"}', values: 0+0x60}
    promql_expr_test:
      - {expr: &FdbFaultToleranceReduced 'count by (name) (ALERTS{alertname="FdbFaultToleranceReduced", alertstate="firing"})', eval_time: 29m, exp_samples: []}
      - {expr: *FdbFaultToleranceReduced, eval_time: 31m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # A new leader does not start it afresh, and a warning is none.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_problems{namespace="prod", name="bad", severity="error", pod="a"}', values: 1+0x5 stale}
      - {series: 'fdb_operator_problems{namespace="prod", name="bad", severity="error", pod="b"}', values: _x6 1+0x20}
      - {series: 'fdb_operator_problems{namespace="prod", name="warned", severity="warning"}', values: 1+0x60}
    promql_expr_test:
      - {expr: &FdbProblem 'count by (name) (ALERTS{alertname="FdbProblem", alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *FdbProblem, eval_time: 11m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # By the operator's own warning.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_problems{namespace="prod", name="bad", reason="CertificateExpiring"}', values: 1+0x60}
      - {series: 'fdb_operator_problems{namespace="prod", name="other", reason="ServerWarning"}', values: 1+0x60}
    promql_expr_test:
      - {expr: &FdbCertificateExpiring 'count by (name) (ALERTS{alertname="FdbCertificateExpiring", alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *FdbCertificateExpiring, eval_time: 11m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # A short-lived certificate that is renewed in time gives no warning.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_tls_expiry_timestamp_seconds{namespace="prod", name="bad"}', values: 87000+0x60}
      - {series: 'fdb_operator_problems{namespace="prod", name="bad", reason="CertificateExpiring"}', values: 1+0x60}
      - {series: 'fdb_operator_tls_expiry_timestamp_seconds{namespace="prod", name="short"}', values: 7200+0x60}
    promql_expr_test:
      - {expr: &FdbCertificateExpiresToday 'count by (name) (ALERTS{alertname="FdbCertificateExpiresToday", alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *FdbCertificateExpiresToday, eval_time: 13m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # A stateless process reports its node's disk.
  - interval: 1m
    input_series:
      - {series: 'fdb_process_disk_free_bytes{namespace="prod", name="bad", process_class="log"}', values: 20+0x10 14+0x20}
      - {series: 'fdb_process_disk_size_bytes{namespace="prod", name="bad", process_class="log"}', values: 100+0x60}
      - {series: 'fdb_process_disk_free_bytes{namespace="prod", name="diskless", process_class="stateless"}', values: 20+0x10 14+0x20}
      - {series: 'fdb_process_disk_size_bytes{namespace="prod", name="diskless", process_class="stateless"}', values: 100+0x60}
    promql_expr_test:
      - {expr: &FdbDiskFilling 'count by (name) (ALERTS{alertname="FdbDiskFilling", alertstate="firing"})', eval_time: 15m, exp_samples: []}
      - {expr: *FdbDiskFilling, eval_time: 17m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # Some seconds are usual.
  - interval: 1m
    input_series:
      - {series: 'fdb_database_storage_lag_seconds{namespace="prod", name="bad"}', values: 31+0x60}
      - {series: 'fdb_database_storage_lag_seconds{namespace="prod", name="well"}', values: 5+0x60}
    promql_expr_test:
      - {expr: &FdbStorageLagging 'count by (name) (ALERTS{alertname="FdbStorageLagging", alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *FdbStorageLagging, eval_time: 11m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'fdb_database_region{namespace="prod", name="bad", region="east", state="Away", at_risk="Nothing"}', values: 1+0x70}
      - {series: 'fdb_database_region{namespace="prod", name="bad", region="west", state="Active", at_risk="Everything"}', values: 1+0x70}
      - {series: 'fdb_database_region{namespace="prod", name="alone", region="west", state="Active", at_risk="Everything"}', values: 1+0x70}
      - {series: 'fdb_database_region{namespace="prod", name="well", region="west", state="Active", at_risk="Nothing"}', values: 1+0x70}
      - {series: 'fdb_database_log_room_seconds{namespace="prod", name="bad"}', values: 20000+0x60}
      - {series: 'fdb_database_log_room_seconds{namespace="prod", name="well"}', values: 22000+0x60}
      - {series: 'fdb_database_region{namespace="prod", name="well", region="east", state="Standby", at_risk="Nothing"}', values: 1+0x70}
      - {series: 'fdb_database_region_lag_seconds{namespace="prod", name="bad"}', values: 31+0x60}
      - {series: 'fdb_database_region_lag_seconds{namespace="prod", name="well"}', values: 5+0x60}
    promql_expr_test:
      - {expr: &FdbRegionAway 'count by (name) (ALERTS{alertname="FdbRegionAway", alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - {expr: *FdbRegionAway, eval_time: 6m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
      - {expr: &FdbLogsFillingUp 'count by (name) (ALERTS{alertname="FdbLogsFillingUp", alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - {expr: *FdbLogsFillingUp, eval_time: 6m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
      - {expr: &FdbRegionUnprotected 'count by (name) (ALERTS{alertname="FdbRegionUnprotected", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: *FdbRegionUnprotected, eval_time: 61m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
      - {expr: &FdbRegionLagging 'count by (name) (ALERTS{alertname="FdbRegionLagging", alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *FdbRegionLagging, eval_time: 11m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # By the condition.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_backup_condition{namespace="prod", name="bad", condition="Stalled"}', values: 1+0x60}
      - {series: 'fdb_operator_backup_condition{namespace="prod", name="well", condition="Stalled"}', values: 0+0x60}
    promql_expr_test:
      - {expr: &FdbBackupStalled 'count by (name) (ALERTS{alertname="FdbBackupStalled", alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - {expr: *FdbBackupStalled, eval_time: 6m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # Errors only.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_backup_problems{namespace="prod", name="bad", severity="error"}', values: 1+0x60}
      - {series: 'fdb_operator_backup_problems{namespace="prod", name="warned", severity="warning"}', values: 1+0x60}
    promql_expr_test:
      - {expr: &FdbBackupProblem 'count by (name) (ALERTS{alertname="FdbBackupProblem", alertstate="firing"})', eval_time: 14m, exp_samples: []}
      - {expr: *FdbBackupProblem, eval_time: 16m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # The same.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_restore_problems{namespace="prod", name="bad", severity="error"}', values: 1+0x60}
      - {series: 'fdb_operator_restore_problems{namespace="prod", name="warned", severity="warning"}', values: 1+0x60}
    promql_expr_test:
      - {expr: &FdbRestoreProblem 'count by (name) (ALERTS{alertname="FdbRestoreProblem", alertstate="firing"})', eval_time: 14m, exp_samples: []}
      - {expr: *FdbRestoreProblem, eval_time: 16m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  # A stopped backup keeps nothing in the database.
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_backup_waits{namespace="prod", name="bad", reason="Paused"}', values: 1+0x90}
      - {series: 'fdb_operator_backup_waits{namespace="prod", name="stopped", reason="Stopped"}', values: 1+0x90}
    promql_expr_test:
      - {expr: &FdbBackupPaused 'count by (name) (ALERTS{alertname="FdbBackupPaused", alertstate="firing"})', eval_time: 59m, exp_samples: []}
      - {expr: *FdbBackupPaused, eval_time: 61m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_refused_clients{namespace="prod", name="bad", cause="Expired"}', values: 1 1 stale _ _ 1 1 stale _ _ 1 1}
      - {series: 'fdb_operator_refused_clients{namespace="prod", name="once", cause="Expired"}', values: 1 1 stale}
    promql_expr_test:
      - {expr: &FdbClientsRefused 'count by (name) (ALERTS{alertname="FdbClientsRefused", alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *FdbClientsRefused, eval_time: 11m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_problems{namespace="prod", name="bad", reason="BackupUnserved", severity="warning"}', values: 1+0x20}
      - {series: 'fdb_operator_problems{namespace="prod", name="other", reason="Recreated", severity="warning"}', values: 1+0x20}
    promql_expr_test:
      - {expr: &FdbBackupUnserved 'count by (name) (ALERTS{alertname="FdbBackupUnserved", alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *FdbBackupUnserved, eval_time: 11m, exp_samples: [{labels: '{name="bad"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'fdb_operator_backup_problems{namespace="prod", name="damaged", reason="BackupDamaged", severity="error"}', values: 1+0x200}
      - {series: 'fdb_operator_backup_problems{namespace="prod", name="hindered", reason="VerificationFailed", severity="warning"}', values: 1+0x200}
      - {series: 'fdb_operator_backup_verified_timestamp_seconds{namespace="prod", name="late"}', values: 0+0x200}
      - {series: 'fdb_operator_backup_verification_interval_seconds{namespace="prod", name="late"}', values: 600+0x200}
      - {series: 'fdb_operator_backup_verified_recovery_seconds{namespace="prod", name="late"}', values: 60+0x200}
      - {series: 'fdb_operator_backup_verified_timestamp_seconds{namespace="prod", name="good"}', values: 0+60x200}
      - {series: 'fdb_operator_backup_verification_interval_seconds{namespace="prod", name="good"}', values: 600+0x200}
      - {series: 'fdb_operator_backup_verified_recovery_seconds{namespace="prod", name="good"}', values: 60+0x200}
    promql_expr_test:
      - {expr: 'count by (name) (ALERTS{alertname="FdbBackupDamaged", alertstate="firing"})', eval_time: 2m, exp_samples: [{labels: '{name="damaged"}', value: 1}]}
      - {expr: &FdbBackupNotVerified 'count by (name) (ALERTS{alertname="FdbBackupNotVerified", alertstate="firing"})', eval_time: 119m, exp_samples: []}
      - {expr: *FdbBackupNotVerified, eval_time: 150m, exp_samples: [{labels: '{name="hindered"}', value: 1}, {labels: '{name="late"}', value: 1}]}
