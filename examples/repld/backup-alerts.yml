# Prometheus rules for a mirror that is scraped as the job "repld-backup". See librepl-backup(7).
groups:
  - name: librepl-backup
    rules:
      - alert: BackupIsDown
        expr: absent(up{job="repld-backup"} == 1)
        for: 2m
        annotations:
          summary: The mirror does not answer.
      - alert: BackupIsOff
        expr: repl_backup_age_ms{job="repld-backup"} < 0 and repl_state == 2
        for: 2m
        annotations:
          summary: The mirror has no tier, or uploads no tails to it.
      - alert: BackupIsStale
        expr: repl_backup_age_ms > 60000
        for: 1m
        annotations:
          summary: The bucket is more than a minute behind.
      - alert: BackupUploadsFail
        expr: increase(repl_upload_errors_total[5m]) > 0
        for: 10m
        annotations:
          summary: Uploads keep failing. The mirror's log names the cause.
      - alert: BackupLostItsSource
        expr: repl_source_silence_ms > 60000
        annotations:
          summary: The source has not answered for a minute.
      - alert: BackupLags
        expr: min_over_time(repl_max_lag{job="repld-backup"}[10m]) > 100000
        annotations:
          summary: The mirror does not keep up with its source.
      - alert: BackupMakesNoProgress
        expr: >-
          min_over_time(repl_partition_lag{job="repld-backup"}[5m]) > 0
          and changes(repl_partition_end_offset[5m]) == 0
        for: 1m
        annotations:
          summary: The source has records that the mirror does not store. Is its disk full?
      - alert: BackupPartitionStopped
        expr: repl_failed_partitions{job="repld-backup"} > 0
        annotations:
          summary: A partition is not being copied.
      - alert: BackupIsRefused
        expr: repl_source_refusals > 0
        for: 5m
        annotations:
          summary: The mirror's user may not read some topics, settings, ACLs or groups.
      - alert: BackupHasAGap
        expr: increase(repl_missed_offsets_total[1h]) > 0
        annotations:
          summary: Records expired at the source before they were copied.
