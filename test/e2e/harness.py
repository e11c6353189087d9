"""What end-to-end tests share: a private network, wires to the simulated card, and programs run on it."""
import ctypes
import functools
import json
import os
import platform
import select
import shutil
import signal
import socket
import stat
import struct
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MILLRACE_BUILD", TOP / "build"))
PREFIX = Path(os.environ.get("MILLRACE_PREFIX", "/usr/local"))
CAPTURES = TOP.parent / "shared" / "captures"
MODELS = ["cx4lx", "cx5", "cx6dx", "cx7"]
STRICT = ["--doorbells", "exact", "--awkward", "1"]
# "pf" or "vf" puts every test's card under the real kernel, as physical or as trusted virtual functions.
LINUX = os.environ.get("MILLRACE_TEST_LINUX", "")
DEADLINE = 600 if LINUX else 60  # seconds; only a failing test waits this long
VIOLATION_STATUS = 123
# Before a command whose rules are to choose among all frames, which a virtual function must first be passed.
EVERY_FRAME = ["sh", "-c", 'ip link set sim0 promisc on && exec "$@"', "-"] * (LINUX == "vf")


def build_option(name):
    path = BUILD / "meson-info/intro-buildoptions.json"
    options = json.loads(path.read_text()) if path.exists() else []
    return next((option["value"] for option in options if option["name"] == name), None)


# What a program that links with this build must be compiled with.
SANITIZERS = [f"-fsanitize={kinds}" for kinds in [build_option("b_sanitize")] if kinds not in (None, "none")]


def unsanitized(reason):
    return pytest.mark.skipif(bool(SANITIZERS), reason=f"not under a sanitizer: {reason}")


def simulated_kernel_only(need):
    return pytest.mark.skipif(bool(LINUX), reason=f"needs the simulated kernel, for {need}")


def not_on_a_linux_vf(reason):
    return pytest.mark.skipif(LINUX == "vf", reason=f"a virtual function {reason}")


def installed(name):
    return str(PREFIX / "bin" / name)


def launcher(*options):
    """The command line of millrace-sim, up to its command."""
    kernel = ["--linux"] if LINUX and not any(str(word).startswith("--linux") for word in options) else []
    functions = ["--vf", "trusted"] if LINUX == "vf" and "--vf" not in options else []
    return [installed("millrace-sim"), *kernel, *functions, *map(str, options), "--"]


def need(program):
    """The path of a program from another package. Skips the test without it."""
    return shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/sbin") or pytest.skip(f"needs {program}")


@functools.cache
def guest_objection(kernel):
    """The first call fetches the kernel, which no test's deadline allows for."""
    helper, = PREFIX.glob("lib*/**/millrace/prepare-linux")
    result = subprocess.run([helper, kernel], text=True, capture_output=True)
    return result.stderr if result.returncode else None


def need_guests(kernel=""):
    if platform.machine() != "x86_64" or SANITIZERS:
        pytest.skip("needs an x86-64 build without sanitizers, to run in a guest")
    if objection := guest_objection(kernel):
        pytest.skip(objection)


def pci(port):
    return {"": f"c0de:00:00.{port}", "pf": f"10000:00:00.{port}", "vf": f"10000:00:0{port + 1}.0"}[LINUX]


def mac(port):
    return f"02:00:00:00:00:{port + 1:02x}"


def padded(frame):
    """The frame as it is on a wire."""
    return bytes(frame).ljust(60, b"\0")


def wait_for(condition, what):
    """Returns the first true value of condition()."""
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < end, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.01)
    return value


def read_pcap(path):
    """The frames of a pcap or pcapng file; none if it is not of Ethernet."""
    from scapy.utils import RawPcapReader
    with closing(RawPcapReader(str(path))) as reader:
        return [frame for frame, details in reader if getattr(details, "linktype", None) == 1
                or getattr(reader, "linktype", None) == 1]


def write_pcap(path, frames, link_type=1):
    records = (struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in map(bytes, frames))
    Path(path).write_bytes(struct.pack("<I2H4I", 0xa1b2c3d4, 2, 4, 0, 0, 65535, link_type) + b"".join(records))
    return str(path)


def capture_frames(longest=1514):
    """Every Ethernet frame of the public captures up to a length; none where the captures are absent."""
    return [frame for path in sorted(CAPTURES.glob("*.pcap*")) for frame in read_pcap(path) if len(frame) <= longest]


def numbered_frame(number, length=64, port=0):
    """A frame of an experimental ethertype for a port, different for each number."""
    header = bytes.fromhex(mac(port).replace(":", "") + "020000000100" + "88b5")
    return (header + struct.pack(">I", number) * (length // 4))[:length]


@contextmanager
def private_network():
    """Moves this thread, and so the programs that it starts, into a new network namespace for a while."""
    libc = ctypes.CDLL(None, use_errno=True)
    new_network = 0x40000000
    with open("/proc/thread-self/ns/net") as original:
        if libc.unshare(new_network) != 0:
            pytest.skip("needs the right to make a network namespace: run as root, or under unshare -Urn")
        try:
            ip("link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(original.fileno(), new_network) == 0


def ip(*arguments):
    return subprocess.run([need("ip"), *arguments], check=True, text=True, stdout=subprocess.PIPE).stdout


def bring_up_quietly(name):
    """Without a link-local address the kernel sends nothing of its own."""
    subprocess.run([need("ip"), "link", "set", name, "addrgenmode", "none"], stderr=subprocess.DEVNULL)
    ip("link", "set", name, "mtu", "16000", "txqueuelen", "16384", "up")


class PacketSocket:
    """Sends and receives whole frames on an interface."""
    SOL_PACKET, AUXDATA, IGNORE_OUTGOING, SO_RCVBUFFORCE = 263, 8, 23, 33

    def __init__(self, name):
        self.name = name
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.socket.setsockopt(self.SOL_PACKET, self.AUXDATA, 1)
        self.socket.setsockopt(self.SOL_PACKET, self.IGNORE_OUTGOING, 1)
        try:
            self.socket.setsockopt(socket.SOL_SOCKET, self.SO_RCVBUFFORCE, 64 << 20)
        except PermissionError:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 20)
        self.socket.bind((name, 3))

    def close(self):
        self.socket.close()

    def send(self, *frames):
        for frame in frames:
            self.socket.send(bytes(frame))

    def receive(self, timeout=DEADLINE):
        """The next frame, or None. The kernel takes the outer VLAN tag off, so it is put back."""
        if not select.select([self.socket], [], [], timeout)[0]:
            return None
        frame, extras, _, _ = self.socket.recvmsg(65536, 64)
        status, tci, ethertype = struct.unpack_from("=I12xHH", extras[0][2])
        return frame[:12] + struct.pack(">HH", ethertype, tci) + frame[12:] if status & 0x10 else frame

    def take(self, count):
        """The next `count` frames."""
        frames = []
        while len(frames) < count:
            frames.append(self.receive())
            assert frames[-1] is not None, f"only {len(frames) - 1} of {count} frames arrived on {self.name}"
        return frames

    def expect(self, *frames):
        """These frames arrive next, in order."""
        for index, frame in enumerate(frames):
            assert self.receive() == padded(frame), f"frame {index} of {len(frames)} on {self.name}"

    def exchange(self, frames, window=64, source=None):
        """Sends frames (from `source`, or here) and returns as many. So few are in flight that no queue overflows."""
        answers = []
        for index, frame in enumerate(frames):
            (source or self).send(frame)
            if index >= window:
                answers += self.take(1)
        return answers + self.take(len(frames) - len(answers))

    def wait_until_forwarding(self, source=None):
        """Sends probes until the newest one comes back, which leaves none in flight."""
        sent = []

        def answered():
            sent.append(numbered_frame(0xffff0000 + len(sent)))
            (source or self).send(sent[-1])
            while (frame := self.receive(0.05 * len(sent))) is not None:
                if frame[12:] == sent[-1][12:]:
                    return True
        wait_for(answered, f"a probe to come back on {self.name}")


class Tap(PacketSocket):
    """The far end of a port's wire: pass `--port`, tap.wire. Make it inside private_network()."""

    def __init__(self, name):
        if not os.access("/dev/net/tun", os.W_OK):
            pytest.skip("needs /dev/net/tun")
        ip("tuntap", "add", name, "mode", "tap")
        # With no queue, frames flow as soon as the card attaches, and not when the kernel gets round to the carrier.
        subprocess.run([need("tc"), "qdisc", "replace", "dev", name, "root", "noqueue"], check=True)
        bring_up_quietly(name)
        super().__init__(name)
        self.wire = f"tap:{name}"


class Sim:
    """A command running under millrace-sim. `output` is what it has written so far, to both streams.

    With a `channel`, that socket is its standard input and output."""

    def __init__(self, folder, options, command, channel=None, **popen):
        folder.mkdir()
        self.report_path, self.trace_path = folder / "report.json", folder / "trace.jsonl"
        self.output = ""
        trace = [] if "--trace" in options else ["--trace", self.trace_path]
        words = launcher("--report", self.report_path, *trace, *options)
        self.in_guest = any(word.startswith("--linux") for word in words)
        if self.in_guest:
            popen.setdefault("cwd", folder.parent)  # all that a guest may write to
        self.process = subprocess.Popen(
            [*words, *map(str, command)], stdin=channel or subprocess.PIPE, stdout=channel or subprocess.PIPE,
            stderr=subprocess.PIPE if channel else subprocess.STDOUT, bufsize=0, **popen)
        self._seen = 0
        self._wants_plugin = any(str(word).endswith("plugin.so") for word in command)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        while chunk := (self.process.stderr or self.process.stdout).read(65536):
            self.output += chunk.decode(errors="replace")

    def _close_input(self):
        if self.process.stdin:
            self.process.stdin.close()

    def type(self, *lines):
        self.process.stdin.write("".join(line + "\n" for line in lines).encode())

    def wait_for_output(self, text):
        """Waits for text that comes after the last text waited for. Returns the output up to its end."""
        def found():
            running = self._reader.is_alive()
            end = self.output.find(text, self._seen) + len(text)
            assert running or end >= len(text), f"the command ended without writing {text!r}:\n{self.output}"
            return end >= len(text) and end
        start, self._seen = self._seen, wait_for(found, lambda: f"{text!r} in:\n{self.output}")
        return self.output[start:self._seen]

    def finish(self, status=0):
        """Closes standard input, waits for the end and checks the exit status (None for any). Returns the report."""
        self._close_input()
        wait_for(lambda: self.process.poll() is not None, lambda: f"the command to end:\n{self.output}")
        self._reader.join(DEADLINE)
        assert status != 0 or self.is_on_wanted_driver, self.output
        assert status in (None, self.process.returncode), f"exit status {self.process.returncode}:\n{self.output}"
        return self.report

    def interrupt(self, status=0):
        """Ctrl-C. Returns the report."""
        self.process.send_signal(signal.SIGINT)
        wait_for(lambda: self.process.poll() is not None, lambda: f"the command to end:\n{self.output}")
        return self.finish(status)

    @property
    def is_on_wanted_driver(self):
        return not self._wants_plugin or "net_millrace: Millrace" in self.output

    @property
    def report(self):
        text = self.report_path.read_text() if self.report_path.exists() else ""
        return json.loads(text) if text else None

    @property
    def trace(self):
        return [json.loads(line) for line in self.trace_path.read_text().splitlines()]

    @contextmanager
    def network(self):
        """Moves this thread into the namespace of the simN interfaces, once the command is running."""
        if self.in_guest:
            pytest.skip("needs the simulated kernel, for sockets on simN")
        libc = ctypes.CDLL(None, use_errno=True)
        children = Path(f"/proc/{self.process.pid}/task")
        wait_for(lambda: len(list(children.iterdir())) > 1, "the launcher to start its command")
        with open("/proc/thread-self/ns/net") as original, open(f"/proc/{self.process.pid}/ns/net") as inner:
            if libc.setns(inner.fileno(), 0) != 0:
                pytest.skip("needs the right to enter a network namespace")
            try:
                yield
            finally:
                assert libc.setns(original.fileno(), 0) == 0

    def close(self):
        """Ends whatever is still running. The launcher gets the chance to tidy up first."""
        for end in (self.process.terminate, self.process.kill):
            end()
            try:
                self.process.wait(5)
                break
            except subprocess.TimeoutExpired:
                pass
        self._close_input()


@functools.cache
def pkg_config_variable(name):
    module, = PREFIX.glob("lib*/**/millrace-dpdk.pc")
    return subprocess.run([need("pkg-config"), f"--variable={name}", module], check=True, text=True,
                          stdout=subprocess.PIPE).stdout.strip()


def plugin():
    """What to give DPDK's -d."""
    path = Path(pkg_config_variable("plugin")).resolve()
    if not any(path.parent.glob("plugin-for-*")):
        pytest.skip("needs the DPDK plug-in, which meson says how to build")
    if not any(folder.stat().st_mode & stat.S_IWOTH for folder in path.parents):
        return str(path)
    # DPDK refuses such a path, but not a name that the dynamic linker finds.
    if str(path.parent) not in (searched := os.environ.get("LD_LIBRARY_PATH", "")):
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [searched, str(path.parent)]))
    return path.name


def dpdk_eal(*extra, ports=1, devargs="", lcores=2, megabytes=128):
    """DPDK needs no huge pages this way."""
    cpus = sorted(os.sched_getaffinity(0))
    places = ",".join(f"{lcore}@{cpus[-lcore % len(cpus)]}" for lcore in range(lcores))
    devices = [word for port in range(ports) for word in ("-a", ",".join(filter(None, [pci(port), devargs])))]
    return [f"--lcores={places}", "--no-huge", "-m", str(megabytes), "--no-shconf", "--no-telemetry", *extra, *devices]


def dpdk_testpmd(*arguments, eal=(), **settings):
    """The command line of Debian's dpdk-testpmd."""
    return ["stdbuf", "-oL", need("dpdk-testpmd"), *dpdk_eal(*eal, **settings), "--", "--total-num-mbufs=8192",
            "--no-flush-rx", *arguments]


def plugin_testpmd(*arguments, **settings):
    """The same on our driver."""
    return dpdk_testpmd(*arguments, eal=["-d", plugin()], **settings)
