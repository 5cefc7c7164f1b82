# Each drops the operator's pod from its labels, so a new leader does not start an alert afresh.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fdb-operator
spec:
  groups:
    - name: foundationdb
      rules:
        - alert: FdbOperatorDown
          expr: absent(fdb_operator_leader == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "No operator leads, so nothing is repaired and no other alert can fire."
        - alert: FdbUnavailable
          expr: |-
            max by (namespace, name) (fdb_operator_cluster_condition{condition="Available"}) == 0
            and on (namespace, name) fdb_operator_cluster_latest_reconciled_status > 0
            unless on (namespace, name) fdb_operator_waits{reason=~"Stopping|Stopped|Skipped|Deleting"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.name }} is not known to take transactions. Run kubectl fdb doctor."
        - alert: FdbFaultToleranceReduced
          expr: |-
            max by (namespace, name) (fdb_database_fault_tolerance)
            < max by (namespace, name) (fdb_database_configured_fault_tolerance)
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.name }} can lose fewer zones than its redundancy is meant to bear."
        - alert: FdbProblem
          expr: max by (namespace, name, step, reason) (fdb_operator_problems{severity="error"})
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.name }} fails at step {{ $labels.step }} with {{ $labels.reason }}. Run kubectl fdb doctor."
        - alert: FdbCertificateExpiring
          expr: max by (namespace, name) (fdb_operator_problems{reason="CertificateExpiring"})
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "A certificate of {{ $labels.namespace }}/{{ $labels.name }} is close to its end. Run kubectl fdb tls."
        - alert: FdbCertificateExpiresToday
          expr: |-
            min by (namespace, name, holder) (fdb_operator_tls_expiry_timestamp_seconds) - time() < 86400
            and on (namespace, name) fdb_operator_problems{reason=~"CertificateExpiring|CertificateExpired"}
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "The certificate of {{ $labels.holder }} in {{ $labels.namespace }}/{{ $labels.name }} ends within a day, and has not been renewed."
        - alert: FdbDiskFilling
          expr: |-
            min by (namespace, name, member) (
              fdb_process_disk_free_bytes{process_class=~"storage|log|transaction"} / fdb_process_disk_size_bytes
            ) < 0.15
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.name }} has under 15% free. Draining is refused at 10%, and writes stop at 5%."
        - alert: FdbStorageLagging
          expr: max by (namespace, name) (fdb_database_storage_lag_seconds) > 30
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "A storage server of {{ $labels.namespace }}/{{ $labels.name }} is over 30 s behind."
        - alert: FdbRegionAway
          expr: max by (namespace, name, region) (fdb_database_region{state="Away"}) == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "Region {{ $labels.region }} of {{ $labels.namespace }}/{{ $labels.name }} is away, and the logs keep every commit for it."
        - alert: FdbLogsFillingUp
          expr: min by (namespace, name) (avg_over_time(fdb_database_log_room_seconds[5m])) < 6 * 3600
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "A region of {{ $labels.namespace }}/{{ $labels.name }} is away, and the logs' disks last {{ $value | humanizeDuration }}."
        - alert: FdbRegionUnprotected
          expr: count by (namespace, name) (fdb_database_region) == 2 and on (namespace, name) fdb_database_region{at_risk!="Nothing"}
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.name }} has two regions, and would lose data with the active one."
        - alert: FdbRegionLagging
          expr: max by (namespace, name) (fdb_database_region_lag_seconds) > 30
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The standby region of {{ $labels.namespace }}/{{ $labels.name }} is over 30 s behind."
        - alert: FdbBackupStalled
          expr: max by (namespace, name) (fdb_operator_backup_condition{condition="Stalled"}) == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "Nothing of backup {{ $labels.namespace }}/{{ $labels.name }} reaches the store, and its changes pile up in the database."
        - alert: FdbBackupPaused
          expr: max by (namespace, name) (fdb_operator_backup_waits{reason="Paused"})
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "Backup {{ $labels.namespace }}/{{ $labels.name }} is paused, and its changes pile up in the database."
        - alert: FdbClientsRefused
          # A pod that keeps crashing tries only every five minutes.
          expr: max by (namespace, name, cause) (max_over_time(fdb_operator_refused_clients[5m]))
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.name }} turns {{ $value }} clients away ({{ $labels.cause }}). Run kubectl fdb doctor."
        - alert: FdbBackupUnserved
          expr: max by (namespace, name, reason) (fdb_operator_problems{reason=~"BackupUnserved|RestoreUnserved"})
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.name }} has a backup or a restore with no agents, so its disks fill or it stays locked."
        - alert: FdbBackupDamaged
          expr: max by (namespace, name) (fdb_operator_backup_problems{reason="BackupDamaged"})
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "A verification found backup {{ $labels.namespace }}/{{ $labels.name }} damaged. Run kubectl fdb doctor."
        - alert: FdbBackupNotVerified
          expr: |-
            max by (namespace, name) (fdb_operator_backup_problems{reason="VerificationFailed"})
            or max by (namespace, name) (time() - fdb_operator_backup_verified_timestamp_seconds
              > 2 * fdb_operator_backup_verification_interval_seconds + fdb_operator_backup_verified_recovery_seconds)
          for: 2h
          labels: {severity: warning}
          annotations:
            summary: "Backup {{ $labels.namespace }}/{{ $labels.name }} is not being verified. Run kubectl fdb doctor."
        - alert: FdbBackupProblem
          expr: max by (namespace, name, reason) (fdb_operator_backup_problems{severity="error"})
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Backup {{ $labels.namespace }}/{{ $labels.name }} fails with {{ $labels.reason }}. Run kubectl fdb doctor."
        - alert: FdbRestoreProblem
          expr: max by (namespace, name, reason) (fdb_operator_restore_problems{severity="error"})
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Restore {{ $labels.namespace }}/{{ $labels.name }} fails with {{ $labels.reason }}. Run kubectl fdb doctor."
