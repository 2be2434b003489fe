# Nothing is wrong with it. It gets no pods, events or status while MPI Operator watches another namespace.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: ignored
spec:
  launcherCreationPolicy: WaitForWorkersReady
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers:
            - name: launcher
              image: lab.invalid/python:3.13-slim
              command: [python, -c]
              args:
                - |
                  import urllib.request
                  for line in open("/etc/mpi/hostfile"):
                      print(line.split()[0], urllib.request.urlopen(f"http://{line.split()[0]}:8000", timeout=5).status)
    Worker:
      replicas: 2
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: worker
              image: lab.invalid/python:3.13-slim
              command: [python, -m, http.server, --directory, /tmp]
              readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
