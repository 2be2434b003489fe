# The lab: three nodes on this machine. Its GPUs are simulated; all else is upstream's real programs.
config:
  seatrial:cluster: {context: seatrial-lab}
  seatrial:network: {mode: install, provider: flannel, podCidr: 10.244.0.0/16}
  seatrial:gpu: {mode: install, provider: device-plugin}
  seatrial:operators: {trainingOperator: install}
  seatrial:teams:
    team-a: {mesh: none}
    team-b: {mesh: sidecar}
  seatrial:mirror: {images: lab.invalid, files: $SEATRIAL_LAB_MIRROR}
  seatrial:simulated: [gpu]
encryptionsalt: v1:ccchwrh/zv0=:v1:6IKz5gl0yWWk3Ye/:PSWpp1GFs+NhG8q0yLTytTyvzTLJvQ==
