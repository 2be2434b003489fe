"""The distribution's packages, unpacked into the cache. Nothing is installed on the host."""

import platform
from pathlib import Path

from seatrial.lab.build.steps import Step, Work

MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
IPTABLES_COMMANDS = [f"{family}{verb}" for family in ("iptables", "ip6tables") for verb in ("", "-save", "-restore")]

# Each tree holds these packages and all that they depend on.
TREES = {
    "base": ["bash", "busybox", "libc6", "libstdc++6"],
    "iptables": ["iptables"],
    "node": ["containerd", "iproute2", "ipset", "iptables"],
}


def packages() -> Step:
    def make(work: Work) -> None:
        # With lists of its own and no status file, apt takes the machine for empty and leaves it alone.
        state = work.scratch / "apt"
        (state / "lists/partial").mkdir(parents=True)
        (state / "status").touch()
        settings = {
            "Dir::State": state,
            "Dir::State::lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "APT::Sandbox::User": "root",
            "APT::Install-Recommends": "false",
            "Acquire::Retries": "3",
            "Debug::NoLocking": "true",
        }
        apt = ["apt-get", "-qy", *(f"-o{name}={value}" for name, value in settings.items())]
        work.run(*apt, "update")
        for name, wanted in TREES.items():
            archives = work.scratch / name
            (archives / "partial").mkdir(parents=True)
            work.run(*apt, f"-oDir::Cache::archives={archives}", "install", "--download-only", *wanted)
            _unpack(work, sorted(archives.glob("*.deb")), work.out / name)

    release = platform.freedesktop_os_release()
    return Step("system packages", make, [release["ID"], release.get("VERSION_ID"), TREES], seconds=30)


def _unpack(work: Work, archives: list[Path], root: Path) -> None:
    for folder in MERGED_INTO_USR:
        (root / "usr" / folder).mkdir(parents=True)
        (root / folder).symlink_to(f"usr/{folder}")
    unread = "--exclude=./usr/share/{doc,man,locale}"
    script = f'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink {unread} -C "$2"'
    for archive in archives:
        work.run("bash", "-o", "pipefail", "-c", script, "-", archive, root)
    if (root / "usr/sbin/xtables-nft-multi").exists():  # the links that the package's scripts would make
        for command in IPTABLES_COMMANDS:
            (root / "usr/sbin" / command).symlink_to("xtables-nft-multi")
