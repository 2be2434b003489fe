"""Upstream's programs, built from their Go modules."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from seatrial.lab.build import conda
from seatrial.lab.build.steps import Step, Work

TOOLCHAIN = "1.27.3"
# Unoptimised code compiles sooner, and the lab's programs mostly wait.
FLAGS = ["-tags=netgo,osusergo", "-gcflags=all=-N -l -dwarf=false"]


@dataclass(frozen=True)
class Tool:
    """A program on the host or, where the host lacks it, from conda-forge."""

    path: Path
    steps: tuple[Step, ...] = ()

    @classmethod
    def fetched(cls, step: Step, name: str) -> "Tool":
        return cls(step.path / "bin" / name, (step,))


@cache
def go() -> Tool:
    if found := shutil.which("go"):
        version = subprocess.run([found, "version"], capture_output=True, text=True, timeout=30, cwd="/").stdout
        if (minor := re.search(r"go1\.(\d+)", version)) and int(minor[1]) >= 21:  # can fetch TOOLCHAIN
            return Tool(Path(found))
    return Tool.fetched(conda.environment("go", ["go-nocgo=1.26"], seconds=30), "go")


@cache
def c_compiler() -> Tool:
    if (found := shutil.which("gcc")) and Path("/usr/include/stdio.h").exists():
        return Tool(Path(found))
    return Tool.fetched(conda.environment("c compiler", ["gcc=14", "sysroot_linux-64=2.28"], seconds=45), "gcc")


def run_go(work: Work, *arguments: str | Path, cwd: Path, command: Path | None = None) -> None:
    """Run `go`, or a command that calls it."""
    env = {
        "GOTOOLCHAIN": f"go{TOOLCHAIN}",
        "GOFLAGS": "-buildvcs=false",
        "GOWORK": "off",
        "GOROOT": "",
        # The device plugin needs cgo. With it on for all, they share their compiled packages.
        "CGO_ENABLED": "1",
        "CC": str(c_compiler().path),
        "PATH": f"{go().path.parent}{os.pathsep}{os.environ['PATH']}",
    }
    work.run(command or go().path, *arguments, cwd=cwd, env=env)


@dataclass(frozen=True)
class Module:
    """A go.mod of our own, which pins upstream's modules and names their programs."""

    name: str
    requires: dict[str, str]
    programs: dict[str, str] = field(default_factory=dict)  # a program's name to its package
    main: str = ""
    replaces: dict[str, str] = field(default_factory=dict)  # a module to the version that is used instead
    tidy: bool = True  # `go mod tidy` also downloads what only tests and other build tags import

    def sources(self) -> Step:
        lines = ["module lab", f"go {TOOLCHAIN}"]
        lines += [f"require {module} {version}" for module, version in self.requires.items()]
        lines += [f"replace {module} => {module} {version}" for module, version in self.replaces.items()]
        lines += [f"tool {package}" for package in self.programs.values() if package != "."]

        def make(work: Work) -> None:
            (work.out / "go.mod").write_text("\n".join(lines) + "\n")
            if self.main:
                (work.out / "main.go").write_text(self.main)
            run_go(work, "mod", "tidy", cwd=work.out)

        def make_untidy(work: Work) -> None:
            (work.out / "go.mod").write_text("\n".join(lines) + "\n")
            run_go(work, "list", "-mod=mod", "-deps", *FLAGS, *self.programs.values(), cwd=work.out)

        maker = make if self.tidy else make_untidy
        return Step(f"{self.name} sources", maker, [lines, self.main], tools=go().steps, seconds=60)

    def program(self, name: str, seconds: int, link_flags: str = "") -> Step:
        """A folder that holds the program under that name."""
        sources = self.sources()
        arguments = [*FLAGS, f"-ldflags=-s -w {link_flags}", self.programs[name]]

        def make(work: Work) -> None:
            run_go(work, "build", "-o", work.out / name, *arguments, cwd=sources.path)

        tools = (*go().steps, *c_compiler().steps)
        return Step(name, make, arguments, (sources,), tools, seconds, uses_every_core=True)
