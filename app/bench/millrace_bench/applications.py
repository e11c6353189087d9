"""Whole DPDK applications, as Debian has them. Each is made ready once, in the user's cache folder."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

EXAMPLES = Path("/usr/share/dpdk/examples")
SWITCH_PACKAGES = ["openvswitch-switch-dpdk", "openvswitch-switch", "openvswitch-common"]
PATIENCE = 300


class Unavailable(Exception):
    """An application that cannot be had or run here, with the cause and the cure."""


def run(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(command, env=environment, text=True, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise Unavailable(f"{command[0]} cannot be run: {error.strerror}; install it") from error
    if done.returncode != 0:
        raise Unavailable(f"{Path(command[0]).name} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def dpdk_version() -> str:
    return run("pkg-config", "--modversion", "libdpdk").strip()


def cached(name: str, make: Callable[[Path], None]) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "millrace", f"{name}-{dpdk_version()}")
    if not folder.exists():
        print(f"preparing {name} in {folder}, for this run and later ones", file=sys.stderr)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as work:
                (draft := Path(work, "draft")).mkdir()
                make(draft)
                if not folder.exists():
                    draft.rename(folder)
        except OSError as error:
            raise Unavailable(f"{folder} cannot be written; set XDG_CACHE_HOME to a folder that can") from error
    return folder


def l3fwd() -> Path:
    def build(folder: Path) -> None:
        if not EXAMPLES.exists():
            raise Unavailable("l3fwd's source is in the package dpdk-doc; install that")
        run("cc", "-O3", "-DALLOW_EXPERIMENTAL_API", f"-I{EXAMPLES / 'common'}", EXAMPLES / "l3fwd/main.c",
            *EXAMPLES.glob("l3fwd/l3fwd_*.c"), "-o", folder / "l3fwd",
            *shlex.split(run("pkg-config", "--cflags", "--libs", "libdpdk")))
    return cached("l3fwd", build) / "l3fwd"


def switch_tree() -> Path:
    """Installing the packages would start their services, so they are only unpacked, with the libraries they lack."""
    def unpack(folder: Path) -> None:
        archives = folder.parent / "archives"
        (archives / "partial").mkdir(parents=True)
        settings = [f"Dir::Cache::Archives={archives}", "Debug::NoLocking=1",
                    f"APT::Sandbox::User={run('id', '-un').strip()}"]
        try:
            run("apt-get", "-qq", *(f"-o{each}" for each in settings), "install", "--download-only", "--reinstall",
                "--no-install-recommends", *SWITCH_PACKAGES)
        except Unavailable as error:
            raise Unavailable(f"Open vSwitch cannot be downloaded; run apt-get update as root ({error})") from error
        for package in archives.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
    return cached("openvswitch", unpack)


class Switch:
    """Open vSwitch with one bridge, br0, that drops what no rule takes. The caller runs `daemon` on a card."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.tree = folder, switch_tree()
        libraries = [*map(str, self.tree.glob("usr/lib/*-linux-gnu")), os.environ.get("LD_LIBRARY_PATH", "")]
        self.environment = os.environ | {f"OVS_{kind}DIR": str(folder) for kind in ("RUN", "LOG", "DB", "SYSCONF")}
        self.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        self.daemon = [str(self.find("ovs-vswitchd-dpdk")), "--disable-system", f"--unixctl={folder}/control"]

    def find(self, name: str) -> Path:
        return next(path for path in self.tree.rglob(name) if path.is_file() and "completion" not in str(path))

    def call(self, tool: str, *words: str) -> str:
        target = [f"--target={self.folder}/control"] * (tool == "ovs-appctl")
        return run(self.find(tool), f"--timeout={PATIENCE}", *target, *words, environment=self.environment)

    @contextlib.contextmanager
    def configured(self, eal: Sequence[str], cpu: int, ports: Sequence[str], **settings: str) -> Iterator[None]:
        """Port N of `ports` is pN, with the OpenFlow number N + 1."""
        database = self.folder / "conf.db"
        run(self.find("ovsdb-tool"), "create", database, self.find("vswitch.ovsschema"), environment=self.environment)
        command: list[str | Path] = [self.find("ovsdb-server"), database, f"--remote=punix:{self.folder}/db.sock"]
        with subprocess.Popen(command, env=self.environment, stderr=subprocess.DEVNULL) as server:
            try:
                eal = [*eal, *["--legacy-mem"] * ("--no-huge" in eal)]  # or it adds --in-memory, which DPDK refuses
                settings |= {"dpdk-init": "true", "pmd-cpu-mask": f"{1 << cpu:x}", "per-port-memory": "true",
                             "dpdk-extra": f'"{" ".join(eal)}"'}
                words = ["--retry", "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
                         *(f"other_config:{key}={value}" for key, value in settings.items()), "--", "add-br", "br0",
                         "--", "set", "Bridge", "br0", "datapath_type=netdev", "fail_mode=secure"]
                for number, device in enumerate(ports):
                    words += ["--", "add-port", "br0", f"p{number}", "--", "set", "Interface", f"p{number}",
                              "type=dpdk", f"ofport_request={number + 1}", f'options:dpdk-devargs="{device}"',
                              "options:n_rxq_desc=1024", "options:n_txq_desc=1024"]
                self.call("ovs-vsctl", *words)
                yield
            finally:
                server.terminate()

    def add_rules(self, daemon: "subprocess.Popen[bytes]", *rules: str) -> None:
        """As soon as the daemon has made the bridge."""
        deadline = time.monotonic() + PATIENCE
        while not (self.folder / "br0.mgmt").exists():
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise Unavailable("ovs-vswitchd made no bridge; it needs /dev/net/tun")
            time.sleep(0.05)
        for rule in rules:
            self.call("ovs-ofctl", "add-flow", "br0", rule)


if __name__ == "__main__":  # for tests that will have no network
    with contextlib.suppress(Unavailable):
        switch_tree()
