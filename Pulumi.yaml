name: seatrial
description: A Kubernetes platform for distributed training
runtime: python
stackConfigDir: stacks
options:
  refresh: always
