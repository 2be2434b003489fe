"""The stock PyTorch image. It runs the smoke jobs, and is the image of the runtime `torch-distributed`."""

from seatrial.products.product import Image

VERSION = "2.13"
IMAGE = Image("torch", "docker.io/pytorch/pytorch", f"{VERSION}.0-cuda13.0-cudnn9-runtime")
# What its CUDA needs. Compute capability 7.5 is Turing's, so a V100 is too old.
LEAST_DRIVER = 580
LEAST_CAPABILITY = 7.5
