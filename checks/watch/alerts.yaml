# Prometheus alert rules for the metrics of `seatrial watch`.
groups:
  - name: seatrial
    rules:
      # The watcher has already waited before it calls a job stuck.
      - alert: SeatrialJobStuck
        expr: seatrial_jobs{state="stuck"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Stuck training jobs: {{ $value }}."
          description: "`seatrial why -A` names each job and its cause."

      - alert: SeatrialGpusWasted
        expr: sum without (state) (seatrial_gpus_not_training{state=~"stuck|failed"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "GPUs held by stuck or failed jobs: {{ $value }}."
          description: "`seatrial why -A` names the jobs. Mend or delete them."

      # A job that has failed keeps its cause until it is deleted, long after the platform is mended.
      - alert: SeatrialPlatformFault
        expr: sum without (state) (seatrial_findings{owner="platform", severity="error", state!="failed"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A fault of the platform stops jobs: {{ $labels.id }}."
          description: "`seatrial why -A` gives the evidence, and `seatrial explain {{ $labels.id }}` the fix."

      - alert: SeatrialNodeSuspect
        expr: seatrial_suspect_nodes > 0
        labels: {severity: warning}
        annotations:
          summary: "Nodes on which different jobs keep failing: {{ $value }}."
          description: "The watcher's log names each. Test it with `seatrial check --node NAME`."

      # A first failure is tried again after ten minutes, and this waits for that.
      - alert: SeatrialCheckFails
        expr: seatrial_check_result{result="pass"} == 0
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "The scheduled check did not prove that a job can train."
          description: "The watcher's log has the cause. `seatrial check` gives the whole report."

      - alert: SeatrialCheckOverdue
        expr: time() > seatrial_check_due_timestamp_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The scheduled check has given no result in time."
          description: "Read the watcher's log, and restart it."

      - alert: SeatrialWatcherBlind
        expr: seatrial_watch_connected == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The watcher is out of touch with the API server, so no alert on jobs can fire."
          description: "Its log says whether the server does not answer, or refuses it."

      - alert: SeatrialWatcherStruggles
        expr: seatrial_watch_lag_seconds > 300 or increase(seatrial_watch_errors_total[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The watcher is far behind, or keeps failing to judge jobs, post Events or save evidence."
          description: "Its log has the errors. If it has none, give it more CPU."

      - alert: SeatrialWatcherRestarts
        expr: changes(seatrial_process_start_time_seconds[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The watcher keeps restarting, so the other alerts may never have time to fire."
          description: "Read the log of its last run, and see whether it reached its memory limit."

      - alert: SeatrialWatcherAbsent
        expr: absent(seatrial_watch_connected)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no metrics from the watcher."
          description: "See whether the watcher runs, and whether it is among Prometheus's targets."
