# The command is here twice, and NNI takes neither: the trial's pod exits 1 with an empty log.
experimentName: mnist
trialConcurrency: 1
trialCommand: python3 mnist.py
maxExecDuration: 1h
maxTrialNum: 1
trainingServicePlatform: kubeflow
searchSpacePath: search_space.json
tuner:
  builtinTunerName: TPE
  classArgs: {optimize_mode: maximize}
trial:
  codeDir: .
  worker: {replicas: 1, command: python3 mnist.py, gpuNum: 0, cpuNum: 1, memoryMB: 8192, image: msranni/nni:latest}
kubeflowConfig:
  operator: tf-operator
  apiVersion: v1
  storage: nfs
  nfs: {server: 10.0.0.4, path: /exports/nni}
