name: seatrial
description: A Kubernetes platform for distributed training
runtime: python
stackConfigDir: stacks
