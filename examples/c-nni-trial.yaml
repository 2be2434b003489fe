# Like the job that NNI submits for c-nni-config.yaml. A folder stands in for the NFS share, and one line for its runner.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: nniexp7kq2envb4x9
  labels: {app: nni-kubernetes-trial, expId: 7kq2, envId: b4x9}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 1
      template:
        spec:
          volumes: [{name: nni-vol, emptyDir: {}}]
          containers:
            - name: tensorflow
              image: lab.invalid/python:3.13-slim
              volumeMounts: [{name: nni-vol, mountPath: /tmp/mount}]
              command:
                - sh
                - -c
                - |
                  folder=/tmp/mount/nni/7kq2/envs/b4x9 && mkdir -p $folder && sleep 3
                  python -c 'settings = {"platform": "kubeflow"}; settings["command"]' 2>$folder/trialrunner_stderr
