# Nothing is wrong with it. It is refused because the API server cannot reach the node of AdaptDL's webhook.
apiVersion: adaptdl.petuum.com/v1
kind: AdaptDLJob
metadata:
  name: adaptive
spec:
  template:
    spec:
      containers:
        - name: main
          image: lab.invalid/python:3.13-slim
          command: [sh, -c, 'for step in 1 2 3; do echo "step $step"; done']
          resources: {requests: {cpu: 100m, memory: 64Mi}}
