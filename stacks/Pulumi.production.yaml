# Bare metal, as kubeadm leaves it.
# Never run: Calico, GPU Operator, Istio and Rook, real GPUs, and upstream's own images. The rest has run on the lab.
config:
  # Yours: kubectl get namespace kube-system -o jsonpath='{.metadata.uid}'
  seatrial:cluster: {context: production, id: 00000000-0000-0000-0000-000000000000}
  seatrial:network: {mode: install, provider: calico, podCidr: 10.244.0.0/16}
  seatrial:gpu: {mode: install, provider: gpu-operator, driverOs: ubuntu24.04}  # leave out if the hosts have a driver
  seatrial:operators: {trainingOperator: install, trainer: install, mpi: install}
  seatrial:registry: {mode: install, size: 500Gi, trustOnNodes: true}
  seatrial:guard: install
  seatrial:mesh: install
  seatrial:storage:
    mode: install
    provider: rook
    disks:  # Ceph takes these whole, and no others
      storage-1: [/dev/disk/by-id/replace-me]
      storage-2: [/dev/disk/by-id/replace-me]
      storage-3: [/dev/disk/by-id/replace-me]
  seatrial:teams:
    vision: {group: "oidc:vision", gpus: 32, cpus: 400}
    # Without Istio's CNI plugin, a sidecar's init container needs more than baseline allows.
    serving: {group: "oidc:serving", gpus: 8, mesh: sidecar, podSecurity: privileged}
