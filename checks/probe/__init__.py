"""What runs inside the probe pods, as a zipapp on a stock Python image.

Only the standard library and relative imports may be used here, apart from PyTorch in `train`.
"""

PORT = 7070
RESULT_PREFIX = "seatrial-result "
