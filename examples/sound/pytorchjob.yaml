# A sound PyTorchJob of two ranks. Its image holds train.py: docs/first-job.md shows how to build and push it.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: first-job
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &rank
        spec:
          imagePullSecrets: [{name: seatrial-registry}]
          containers:
            - name: pytorch
              image: registry.seatrial-registry.svc:5000/team-a/first-job:1
              command: [python, /train.py]
              resources:
                requests: {cpu: 250m, memory: 512Mi}
    Worker:
      replicas: 1
      restartPolicy: Never
      template: *rank
