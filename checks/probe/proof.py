"""Proves that each visible GPU computes: trains a linear model on it, and again on the CPU.

The weights must match bit for bit. Needs glibc and the NVIDIA driver's libraries, and no toolkit.
"""

import ctypes
import math
import os
import re
import time
import uuid
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

ROWS, FEATURES, STEPS, RATE = 128, 8, 50, 1.0
UNNAMED = {34: "CUDA_ERROR_STUB_LIBRARY"}  # the toolkit's link-time stub cannot name its error

# out[i] = base[i] + scale * sum(x[i * row + k * column] * v[k] for k in range(n)), a thread each.
# ".rn" forbids fused multiply-add, so the card rounds exactly as Python's floats do.
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute
PTX = b"""
.version 4.0
.target sm_50
.address_size 64
.visible .entry product(.param .u64 out, .param .u64 base, .param .f64 scale, .param .u64 x,
                        .param .u64 row, .param .u64 column, .param .u64 v, .param .u64 n) {
    .reg .u64 %out, %base, %x, %row, %column, %v, %n, %i;
    .reg .f64 %scale, %sum, %a, %b;
    .reg .u32 %thread;
    .reg .pred %more;
    ld.param.u64 %out, [out];  ld.param.u64 %base, [base];  ld.param.f64 %scale, [scale];
    ld.param.u64 %x, [x];      ld.param.u64 %row, [row];    ld.param.u64 %column, [column];
    ld.param.u64 %v, [v];      ld.param.u64 %n, [n];
    mov.u32 %thread, %tid.x;
    mul.wide.u32 %i, %thread, 8;
    mad.lo.u64 %x, %i, %row, %x;
    mov.f64 %sum, 0.0;
NEXT:
    ld.f64 %a, [%x];
    ld.f64 %b, [%v];
    mul.rn.f64 %a, %a, %b;
    add.rn.f64 %sum, %sum, %a;
    mad.lo.u64 %x, %column, 8, %x;
    add.u64 %v, %v, 8;
    sub.u64 %n, %n, 1;
    setp.ne.u64 %more, %n, 0;
    @%more bra NEXT;
    add.u64 %base, %base, %i;
    add.u64 %out, %out, %i;
    ld.f64 %a, [%base];
    mul.rn.f64 %sum, %scale, %sum;
    add.rn.f64 %a, %a, %sum;
    st.f64 [%out], %a;
    ret;
}
"""


class ProofError(Exception):
    """A step that failed, in the form that the report takes."""

    def __init__(self, call: str, name: str, detail: str) -> None:
        super().__init__(f"{call}: {name}")
        self.fields = {"call": call, "name": name, "detail": detail}


class Driver:
    """The CUDA driver API; a call that does not succeed raises ProofError."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise ProofError("dlopen", "LIBRARY_NOT_LOADED", str(error)) from error

    def __call__(self, call: str, *arguments: object) -> None:
        try:
            status = getattr(self._library, call)(*arguments)
        except AttributeError as error:
            raise ProofError(call, "SYMBOL_NOT_FOUND", str(error)) from error
        if status:
            name, text = c_char_p(), c_char_p()
            self._library.cuGetErrorName(status, byref(name))
            self._library.cuGetErrorString(status, byref(text))
            label = name.value.decode() if name.value else UNNAMED.get(status, str(status))
            raise ProofError(call, label, (text.value or b"").decode())

    def upload(self, values: list[float]) -> c_uint64:
        address, data = c_uint64(), (c_double * len(values))(*values)
        self("cuMemAlloc_v2", byref(address), c_size_t(ctypes.sizeof(data)))
        self("cuMemcpyHtoD_v2", address, data, c_size_t(ctypes.sizeof(data)))
        return address

    def download(self, address: c_uint64, count: int) -> list[float]:
        data = (c_double * count)()
        self("cuMemcpyDtoH_v2", data, address, c_size_t(ctypes.sizeof(data)))
        return list(data)

    def launch(self, kernel: c_void_p, threads: int, *arguments: c_uint64 | c_double) -> None:
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self("cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, 0, None, pointers, None)


def product(base: list[float], scale: float, row: int, column: int, v: list[float]) -> list[float]:
    """Does on the CPU what the kernel does. Not with sum(): 3.12 changed its rounding."""
    out = []
    for i, start in enumerate(base):
        total = 0.0
        for k, value in enumerate(v):
            total += X[i * row + k * column] * value
        out.append(start + scale * total)
    return out


X = [pow(i + 2, 5, 1009) / 504.5 - 1 for i in range(ROWS * FEATURES)]  # spread over (-1, 1)
Y = product([0.0] * ROWS, 1.0, FEATURES, 1, [k + 1.0 for k in range(FEATURES)])
START = [0.0] * FEATURES


def loss(weights: list[float]) -> float:
    return math.fsum(residual * residual for residual in product(Y, -1.0, FEATURES, 1, weights)) / ROWS


def train_on_cpu() -> list[float]:
    weights = START
    for _ in range(STEPS):
        residuals = product(Y, -1.0, FEATURES, 1, weights)
        weights = product(weights, RATE / ROWS, 1, FEATURES, residuals)
    return weights


def train_on_gpu(cuda: Driver) -> list[float]:
    module, kernel = c_void_p(), c_void_p()
    cuda("cuModuleLoadData", byref(module), PTX)
    cuda("cuModuleGetFunction", byref(kernel), module, b"product")
    x, y, weights, residuals = map(cuda.upload, (X, Y, START, [0.0] * ROWS))
    one, features, rows = map(c_uint64, (1, FEATURES, ROWS))
    minus, rate = c_double(-1.0), c_double(RATE / ROWS)
    for _ in range(STEPS):
        cuda.launch(kernel, ROWS, residuals, y, minus, x, features, one, weights, features)
        cuda.launch(kernel, FEATURES, weights, weights, rate, x, one, features, residuals, rows)
    cuda("cuCtxSynchronize")
    return cuda.download(weights, FEATURES)


def capability(cuda: Driver, device: c_int) -> float:
    major, minor = c_int(), c_int()
    cuda("cuDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, device)
    cuda("cuDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, device)
    return major.value + minor.value / 10


def prove(cuda: Driver, index: int, expected: list[float]) -> dict[str, object]:
    """Reports on one GPU. What was found before a failure stays in the report."""
    report: dict[str, object] = {"index": index, "ok": False}
    device, context, free, total = c_int(), c_void_p(), c_size_t(), c_size_t()
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    try:
        cuda("cuDeviceGet", byref(device), index)
        cuda("cuDeviceGetUuid_v2", identity, device)
        cuda("cuDeviceGetName", name, len(name), device)
        cuda("cuDeviceTotalMem_v2", byref(total), device)
        report["uuid"] = f"GPU-{uuid.UUID(bytes=identity.raw)}"
        report.update(name=name.value.decode(), memory_mib=total.value >> 20)
        report["capability"] = capability(cuda, device)
        cuda("cuCtxCreate_v2", byref(context), 0, device)
        cuda("cuMemGetInfo_v2", byref(free), byref(total))
        report["free_mib"] = free.value >> 20
        weights = train_on_gpu(cuda)
        if weights != expected:
            raise ProofError("compare", "WRONG_RESULT", f"GPU {weights}, CPU {expected}")
        cuda("cuCtxDestroy_v2", context)
        report.update(ok=True, steps=STEPS, first_loss=loss(START), last_loss=loss(weights))
    except ProofError as error:
        report["error"] = error.fields
    return report


def driver_version() -> str | None:
    """Reads the release from the loaded library's file name; the CUDA API does not give it."""
    found = re.search(r"libcuda\.so\.(\d+\.[\d.]+)", Path("/proc/self/maps").read_text())
    return found[1] if found else None


def prove_all() -> dict[str, object]:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # compile afresh, and write nothing under $HOME
    started = time.monotonic()
    report: dict[str, object] = {"ok": False, "driver": None, "cuda": None, "gpus": []}
    try:
        cuda, version, count = Driver(), c_int(), c_int()
        report["driver"] = driver_version()
        cuda("cuDriverGetVersion", byref(version))
        report["cuda"] = f"{version.value // 1000}.{version.value % 1000 // 10}"
        cuda("cuInit", 0)
        cuda("cuDeviceGetCount", byref(count))
        expected = train_on_cpu()
        gpus = [prove(cuda, index, expected) for index in range(count.value)]
        report.update(ok=bool(gpus) and all(gpu["ok"] for gpu in gpus), gpus=gpus)
    except ProofError as error:
        report["error"] = error.fields
    report["seconds"] = round(time.monotonic() - started, 2)
    return report
