# A managed cloud, which brings the pod network, the registry, shared storage and the GPU nodes' driver.
# Never run: any cloud, real GPUs, and upstream's own images. Each part that it installs has run on the lab.
config:
  # Yours: kubectl get namespace kube-system -o jsonpath='{.metadata.uid}'
  seatrial:cluster: {context: staging, id: 00000000-0000-0000-0000-000000000000}
  seatrial:network: existing
  seatrial:gpu: {mode: install, nodeSelector: {pool: gpu}}  # `existing` where the cloud runs a device plugin
  seatrial:operators: {trainingOperator: install, trainer: install, mpi: install}
  seatrial:registry: {mode: existing, address: registry.example.com/ml}
  seatrial:guard: install
  seatrial:storage: {mode: existing, className: shared}
  seatrial:teams:
    research: {group: "oidc:research", gpus: 8}
