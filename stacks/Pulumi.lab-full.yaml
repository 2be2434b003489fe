# The lab with queues and Ray: seatrial lab up --stack lab-full. Its GPUs, mesh and storage are stand-ins.
config:
  seatrial:cluster: {context: seatrial-lab}
  seatrial:network: {mode: install, provider: flannel, podCidr: 10.244.0.0/16}
  seatrial:gpu: {mode: install, provider: device-plugin}
  seatrial:operators: {trainingOperator: install, trainer: install, mpi: install, adaptdl: none, kuberay: install}
  seatrial:queues: install
  seatrial:registry: {mode: install, size: 10Gi, trustOnNodes: true}
  seatrial:guard: install
  seatrial:mesh: existing
  seatrial:storage: {mode: existing, className: lab-shared}
  seatrial:teams:  # the shares add up to the lab's four GPUs
    team-a: {group: team-a, gpus: 2, cpus: 8, mesh: none, podSecurity: baseline, isolated: true}
    # Without Istio's CNI plugin, a sidecar's init container needs more than baseline allows.
    team-b: {group: team-b, gpus: 2, cpus: 8, mesh: sidecar, podSecurity: privileged, isolated: true}
  seatrial:mirror: {images: lab.invalid, files: $SEATRIAL_LAB_MIRROR}
  seatrial:simulated: [gpu, mesh, storage]
encryptionsalt: v1:ccchwrh/zv0=:v1:6IKz5gl0yWWk3Ye/:PSWpp1GFs+NhG8q0yLTytTyvzTLJvQ==
