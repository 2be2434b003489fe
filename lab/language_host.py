"""The least `pulumi-language-python` with which a Pulumi built from source runs a Python program.

It uses the interpreter that runs it, and knows no virtualenv, toolchain or plugin discovery.
A full Pulumi install brings the real one, and the lab then uses that.
"""

import asyncio
import json
import os
import runpy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

SERVICE = "pulumirpc.LanguageRuntime"
# By this exit code a program tells the host that it has reported its error already.
REPORTED = 32


class Host:
    """Answers that need no content are empty messages, so that `pulumi` is imported only for a run."""

    def __init__(self, engine: str) -> None:
        self._engine = engine

    def empty(self, request: bytes, context: Any) -> bytes:
        return b""

    def run(self, request: bytes, context: Any) -> bytes:
        program = [sys.executable, "-I", "-m", "seatrial.lab.language_host", "--run", self._engine]
        code = subprocess.run(program, input=request).returncode
        if code == 0:
            return b""
        from pulumi.runtime.proto.language_pb2 import RunResponse

        response = RunResponse(bail=True) if code == REPORTED else RunResponse(error=f"the program exited with {code}")
        return bytes(response.SerializeToString())


def serve(engine: str) -> None:
    import grpc

    host = Host(engine)
    methods = dict.fromkeys(("Handshake", "GetPluginInfo", "GetRequiredPackages", "Cancel"), host.empty)
    handlers = {name: grpc.unary_unary_rpc_method_handler(f) for name, f in {**methods, "Run": host.run}.items()}
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(SERVICE, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)  # the CLI reads it from the first line
    server.wait_for_termination()


def run_program(engine: str) -> int:
    import pulumi
    from pulumi.runtime.proto.language_pb2 import RunRequest

    request = RunRequest.FromString(sys.stdin.buffer.read())
    os.environ["PULUMI_CONFIG"] = json.dumps(dict(request.config))
    os.environ["PULUMI_CONFIG_SECRET_KEYS"] = json.dumps(list(request.configSecretKeys))
    os.chdir(request.pwd)
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(4 * max(request.parallel, 1)))
    asyncio.set_event_loop(loop)
    settings = pulumi.runtime.Settings(
        project=request.project,
        stack=request.stack,
        organization=request.organization,
        monitor=request.monitor_address,
        engine=engine,
        parallel=request.parallel,
        dry_run=request.dryRun,
        root_directory=request.info.root_directory,
    )
    pulumi.runtime.configure(settings)

    def program() -> None:
        runpy.run_path(request.info.program_directory, run_name="__main__")

    try:
        loop.run_until_complete(pulumi.runtime.run_in_stack(program))
    except pulumi.RunError as error:
        pulumi.log.error(str(error))
        return REPORTED
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # how the CLI ends a plugin, and with it the program
    if sys.argv[1] == "--run":
        sys.exit(run_program(sys.argv[2]))
    serve(engine=sys.argv[-1])
