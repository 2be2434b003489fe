# Any throwaway cluster that has a pod network, such as kind: seatrial ci --stack ci
# Never run: kind, and upstream's own images. Each part below has run on the lab.
config:
  seatrial:network: existing
  seatrial:operators: {trainingOperator: install, trainer: install, mpi: install}
  seatrial:guard: install
  seatrial:teams:
    ci: {podSecurity: baseline}
encryptionsalt: v1:ccchwrh/zv0=:v1:6IKz5gl0yWWk3Ye/:PSWpp1GFs+NhG8q0yLTytTyvzTLJvQ==
