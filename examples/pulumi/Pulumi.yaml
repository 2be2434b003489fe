name: infrastructure
description: Someone's own program, with seatrial's parts in it
runtime: python
options:
  refresh: always
