"""One of two ranks that train a linear regression. They find each other by the settings that their operator gives.

Like NCCL and gloo, they move from the rendezvous port to a random one. A rank exits with 1 if its model is wrong.
"""

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from . import POLICY_VARIABLE, PORT
from .attempts import SLOWNESS
from .serve import listen

T = TypeVar("T")
SLOPE, OFFSET, RATE, STEPS = 3.0, 1.0, 0.5, 40
PEER_SECONDS = 1800 * SLOWNESS  # the peer may be pulling its image; the check gives up sooner
LISTEN_SECONDS = 12 * SLOWNESS
BOOT_SECONDS = 60 * SLOWNESS  # a pod's name resolves, and it refuses connections, before its program listens
ANSWER_SECONDS = 10 * SLOWNESS


def run(plan: dict[str, Any]) -> dict[str, Any]:
    try:
        rank, host, port = _rendezvous(plan)
        with _lead(int(port)) if int(rank) == 0 else _join(host, int(port)) as peer:
            _log_stage("training")
            slope, offset = _train(int(rank), peer)
    except (OSError, ValueError) as error:
        sys.exit(f"failed: {error}")
    if not max(abs(slope - SLOPE), abs(offset - OFFSET)) < 1e-6:
        sys.exit(f"failed: it learnt y = {slope}x + {offset}")
    return {"rank": int(rank), "slope": slope, "offset": offset}


def _log_stage(stage: str) -> None:
    print(stage, flush=True)


def _rendezvous(plan: dict[str, Any]) -> tuple[Any, str, Any]:
    """Our rank, and the host and port of rank 0."""
    env = os.environ
    if "mpi_rank" in plan:  # the launcher takes part, and finds the worker as mpirun would
        return plan["mpi_rank"], Path("/etc/mpi/hostfile").read_text().split()[0] if plan["mpi_rank"] else "", PORT
    if "TF_CONFIG" in env:
        config = json.loads(env["TF_CONFIG"])
        host, port = config["cluster"]["worker"][0].split(":")
        return config["task"]["index"], host, port
    if "MASTER_ADDR" in env:
        return env["RANK"], env["MASTER_ADDR"], env["MASTER_PORT"]
    if "PET_MASTER_ADDR" in env:
        return env["PET_NODE_RANK"], env["PET_MASTER_ADDR"], env["PET_MASTER_PORT"]
    if "ADAPTDL_JOB_ID" in env:
        from urllib.request import urlopen

        _log_stage("asking the supervisor")
        url = "{ADAPTDL_SUPERVISOR_URL}/discover/{ADAPTDL_JOB_ID}/{ADAPTDL_NUM_RESTARTS}".format(**env)
        addresses = _retry(lambda: json.load(urlopen(url, timeout=ANSWER_SECONDS)), PEER_SECONDS)
        return env["ADAPTDL_REPLICA_RANK"], addresses[0], env["ADAPTDL_MASTER_PORT"]
    if env.get("JOBSET_COORDINATOR"):
        return env["JOB_COMPLETION_INDEX"], env["JOBSET_COORDINATOR"], PORT
    raise ValueError("the operator gave this pod no rendezvous settings")


def _retry(attempt: Callable[[], T], seconds: float, seconds_if_refused: float = 0) -> T:
    began = time.monotonic()
    while True:
        try:
            return attempt()
        except OSError as error:
            limit = max(seconds, seconds_if_refused) if isinstance(error, ConnectionRefusedError) else seconds
            if time.monotonic() - began > limit:
                raise
            time.sleep(0.2)


def _stream(connection: socket.socket) -> IO[str]:
    with connection:
        connection.settimeout(ANSWER_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection.makefile("rw")


def _lead(port: int) -> IO[str]:
    address = os.environ.get("LISTEN_ADDRESS", "")
    with listen(address, port) as rendezvous, listen(address, 0) as random_listener:
        rendezvous.settimeout(PEER_SECONDS)
        random_listener.settimeout(PEER_SECONDS)  # so that the rank that cannot connect is the first to fail
        _log_stage("waiting for the other rank")
        with _stream(rendezvous.accept()[0]) as greeting:
            print(random_listener.getsockname()[1], file=greeting, flush=True)
        _log_stage("waiting on a random port")
        return _stream(random_listener.accept()[0])


def _join(host: str, port: int) -> IO[str]:
    def connect(port: int, seconds_if_refused: float = 0) -> IO[str]:
        return _stream(_retry(lambda: socket.create_connection((address, port), 2), LISTEN_SECONDS, seconds_if_refused))

    def resolve() -> str:
        return str(_retry(lambda: socket.getaddrinfo(host, None), PEER_SECONDS)[0][4][0])

    _log_stage(f"resolving {host}")
    address = resolve()
    if seconds := float(os.environ.get(POLICY_VARIABLE, 0)):  # a real job starts too slowly to slip past a policy
        time.sleep(seconds)
        address = resolve()
    _log_stage(f"connecting to the rendezvous port, {port}")
    with connect(port, BOOT_SECONDS) as greeting:
        random_port = int(greeting.readline())
    _log_stage(f"connecting to a random port, {random_port}")
    return connect(random_port)


def _train(rank: int, peer: IO[str]) -> tuple[float, float]:
    x, slope, offset = 2.0 * rank - 1, 0.0, 0.0  # each rank has one point, so neither can fit the line alone
    for _ in range(STEPS):
        residual = slope * x + offset - (SLOPE * x + OFFSET)
        print(residual * x, residual, file=peer, flush=True)
        peer_slope_gradient, peer_offset_gradient = map(float, peer.readline().split())
        slope, offset = (
            slope - RATE * (residual * x + peer_slope_gradient) / 2,
            offset - RATE * (residual + peer_offset_gradient) / 2,
        )
    return slope, offset
