# The weights are meant to put one worker on worker-1 and two on worker-2. All three go to worker-2.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: weighted
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          terminationGracePeriodSeconds: 1
          affinity:
            nodeAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - weight: 1
                  preference:
                    matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [worker-1]}]
                - weight: 2
                  preference:
                    matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [worker-2]}]
          containers:
            - name: pytorch
              image: lab.invalid/python:3.13-slim
              command: [sh, -c, 'for step in $(seq 3600); do echo "step $step"; sleep 1; done']
