"""Builds applications against an installed Millrace, and runs programs that have software ports."""
import os
import shlex
import signal
import subprocess
from contextlib import contextmanager

from harness import DEADLINE, PREFIX, SANITIZERS, need, numbered_frame, wait_for, write_pcap

CPUS = sorted(os.sched_getaffinity(0))


def eal(lcores=1):
    places = ",".join(f"{lcore}@{CPUS[lcore % len(CPUS)]}" for lcore in range(lcores))
    return [f"--lcores={places}", "--no-huge", "--no-telemetry"]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            **options)
    assert result.returncode == 0, result.stdout[-6000:]
    return result.stdout


def library_folder(prefix=PREFIX):
    return next(prefix.glob("lib*/**/libmillrace.so")).parent


def flags(*arguments, prefix=PREFIX):
    return shlex.split(run(need("pkg-config"), f"--define-variable=prefix={prefix}", "--cflags", "--libs", *arguments,
                           env={"PKG_CONFIG_PATH": str(library_folder(prefix) / "pkgconfig")}))


def build(source, program, *module, prefix=PREFIX):
    compiler = ["cc", "-O2", "-Wall", "-Werror"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    # Two of DPDK's examples shift an int too far.
    checks = [*SANITIZERS, "-fno-sanitize=shift"] if SANITIZERS and source.suffix == ".c" else SANITIZERS
    run(*compiler, *checks, source, "-o", program, *flags(*module, prefix=prefix))
    return program


def frames_in(path):
    """What has been written of a capture so far."""
    content, offset, frames = path.read_bytes() if path.exists() else b"", 24, []
    while offset + 16 <= len(content):  # scapy would cut frames at 65535 bytes
        start = offset + 16
        offset = start + int.from_bytes(content[offset + 8:offset + 12], "little")
        frames.append(content[start:offset])
    return frames


@contextmanager
def running(command, log, status=0, **options):
    """Ends the program with Ctrl-C. Its output goes to the file `log`."""
    if options.get("env") == {} and "MILLRACE_RDMA_LIBRARIES" in os.environ:  # set by .ci/checks/rdma-core
        options["env"] = {"LD_LIBRARY_PATH": os.environ["MILLRACE_RDMA_LIBRARIES"]}
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)

    def until(condition):
        def met():
            assert process.poll() is None, log.read_text()
            return condition()
        wait_for(met, log.read_text)
    try:
        yield until
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE) == status, log.read_text()
    finally:
        process.kill()
        process.wait()


def check_forwards(program, folder, status=0, lcores=1, change=bytes, **options):
    """The program forwards a file on port 0 to a file on port 1."""
    frames = [numbered_frame(number, 60 + number) for number in range(100)]
    out = folder / "forwarded.pcap"
    out.unlink(missing_ok=True)
    ports = [f"--vdev=net_pcap0,rx_pcap={write_pcap(folder / 'in.pcap', frames)}", f"--vdev=net_pcap1,tx_pcap={out}"]
    with running([program, *eal(lcores), "--no-pci", *ports], folder / "log", status, **options) as until:
        until(lambda: frames_in(out) == list(map(change, frames)))
