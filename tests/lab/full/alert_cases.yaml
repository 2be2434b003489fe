# For `promtool test rules`. Each alert has series on which it fires, and the first case is the healthy twin of all.
rule_files: [rules.yaml]
tests:
  - name: a busy and healthy cluster, with a job that failed long ago, gets no alert
    interval: 1m
    input_series:
      - {series: seatrial_watch_connected, values: 1+0x10 0 0 1+0x60}
      - {series: seatrial_watch_lag_seconds, values: 400 3+0x70}
      - {series: seatrial_watch_errors_total, values: 0+0x20 1+0x50}
      - {series: seatrial_process_start_time_seconds, values: 1+0x20 2+0x50}
      - {series: 'seatrial_jobs{state="stuck"}', values: 0+0x70}
      - {series: 'seatrial_jobs{state="failed"}', values: 1+0x70}
      - {series: 'seatrial_gpus_not_training{state="starting"}', values: 8+0x70}
      - {series: 'seatrial_gpus_not_training{state="stuck"}', values: 0+0x70}
      - {series: 'seatrial_findings{id="a",owner="platform",severity="error",state="failed"}', values: 1+0x70}
      - {series: 'seatrial_findings{id="b",owner="platform",severity="warning",state="training"}', values: 1+0x70}
      - {series: seatrial_suspect_nodes, values: 0+0x70}
      - {series: 'seatrial_check_result{result="pass"}', values: 0+0x12 1+0x60}  # the second try passed
      - {series: 'seatrial_check_result{result="fail"}', values: 1+0x12 0+0x60}
      - {series: seatrial_check_due_timestamp_seconds, values: 9000+0x70}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[70m])', eval_time: 70m, exp_samples: []}

  - name: a job is stuck on GPUs through a fault of the platform, and is then deleted
    interval: 1m
    input_series:
      - {series: seatrial_watch_connected, values: 1+0x50}
      - {series: 'seatrial_jobs{state="stuck"}', values: 1+0x40 0+0x10}
      - {series: 'seatrial_gpus_not_training{state="stuck"}', values: 8+0x40 0+0x10}
      - {series: 'seatrial_findings{id="a.b",owner="platform",severity="error",state="stuck"}', values: 1+0x40 stale}
      - {series: seatrial_suspect_nodes, values: 1+0x40 0+0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="SeatrialJobStuck"}', value: 1}
          - {labels: '{alertname="SeatrialGpusWasted"}', value: 1}
          - {labels: '{alertname="SeatrialPlatformFault"}', value: 1}
          - {labels: '{alertname="SeatrialNodeSuspect"}', value: 1}
      - {expr: ALERTS, eval_time: 43m, exp_samples: []}
    alert_rule_test:
      - alertname: SeatrialPlatformFault
        eval_time: 11m
        exp_alerts:
          - exp_labels: {id: a.b, owner: platform, severity: critical}
            exp_annotations:
              summary: "A fault of the platform stops jobs: a.b."
              description: "`seatrial why -A` gives the evidence, and `seatrial explain a.b` the fix."

  - name: the check does not pass, and then gives no result
    interval: 1m
    input_series:
      - {series: seatrial_watch_connected, values: 1+0x30}
      - {series: 'seatrial_check_result{result="pass"}', values: 0+0x30}
      - {series: seatrial_check_due_timestamp_seconds, values: 600+0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="SeatrialCheckFails"}', value: 1}
          - {labels: '{alertname="SeatrialCheckOverdue"}', value: 1}

  - name: the watcher is blind, keeps failing and restarting, and is then gone
    interval: 1m
    input_series:
      - {series: seatrial_watch_connected, values: 0+0x40 stale}
      - {series: seatrial_watch_errors_total, values: 0+1x40 stale}
      - {series: seatrial_process_start_time_seconds, values: 1+1x40 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="SeatrialWatcherBlind"}', value: 1}
          - {labels: '{alertname="SeatrialWatcherStruggles"}', value: 1}
          - {labels: '{alertname="SeatrialWatcherRestarts"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing",severity="critical"})
        eval_time: 47m
        exp_samples:
          - {labels: '{alertname="SeatrialWatcherAbsent"}', value: 1}
