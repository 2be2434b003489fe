- id: seatrial-lint
  name: seatrial lint
  description: Finds the faults in training jobs. It needs no cluster, and passes over YAML that holds no job.
  entry: seatrial lint --offline --only-jobs
  language: python
  types: [yaml]
  # In one process, since a job's Service or ConfigMap may be in another of the files.
  require_serial: true
