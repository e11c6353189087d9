"""millrace-sim --linux: the launcher, Linux's own driver on the card, and what a host does to a running program.

A guest takes seconds to boot, so each test asks several things of one.
"""
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

import console
import harness
from harness import (MODELS, PREFIX, VIOLATION_STATUS, installed, ip, mac, need, numbered_frame, padded, read_pcap,
                     wait_for, write_pcap)

pytestmark = pytest.mark.linux
full = pytest.mark.full
OLDER_KERNEL = "linux-image-amd64"
PF = "10000:00:00.0"


class Shell:
    """A shell in a guest. shell(line) is the output of a line that succeeds."""

    def __init__(self, run):
        self.run = run

    def attempt(self, line):
        self.run.type(f"{{ {line}\n}} </dev/null; echo \"<$?> ended\"")
        output, _, status = self.run.wait_for_output("> ended\n").rpartition("<")
        return int(status.partition(">")[0]), output

    def __call__(self, line):
        status, output = self.attempt(line)
        assert status == 0, f"{line}: {output}"
        return output

    def statistic(self, interface, name):
        return int(re.search(rf" {name}: (\d+)", self(f"ethtool -S {interface}"))[1])


@pytest.fixture
def guest(sim, monkeypatch):
    monkeypatch.setenv("PATH", f"{PREFIX}/bin:{os.environ['PATH']}:/usr/sbin:/sbin")
    return lambda *options, kernel="--linux": Shell(sim([kernel, *options], ["sh"]))


def launch(*arguments, program=installed("millrace-sim"), **options):
    return subprocess.run([program, *map(str, arguments)], capture_output=True, timeout=600, **options)


def test_streams_files_and_status_are_the_commands(tmp_path):
    data, word = os.urandom(300_000), "a 'word' with $all, \"sorts\"\nand é"
    (tmp_path / "work, here").mkdir()
    (tmp_path / "beside").write_text("seen")
    script = """cat; printf %s "$1" "$WORD" >&2; id -u >id; cat ../beside >copy; touch ../new 2>/dev/null && exit 1
                ls /sys/class/net /sys/class/infiniband >names; grep HugePages_Free /proc/meminfo >pages; exit 7"""
    result = launch("--linux", "--dmesg", "log", "--report", "report", "--", "sh", "-c", script, "-", word, input=data,
                    cwd=tmp_path / "work, here", env=os.environ | {"WORD": word})
    assert (result.returncode, result.stderr.decode(), result.stdout == data) == (7, word * 2, True)
    files = {path.name: path.read_text() for path in (tmp_path / "work, here").iterdir()}
    assert (files["id"], files["copy"], files["pages"].split()[1]) == ("0\n", "seen", "512")
    assert [name for name in files["names"].split() if "/" not in name] == ["mlx5_0", "mlx5_1", "lo", "sim0", "sim1"]
    assert f"mlx5_core {PF}: firmware version" in files["log"]
    report = json.loads(files["report"])
    assert (report["command_status"], report["refusals"], report["violations"]) == (7, [], [])


@pytest.mark.parametrize("options, words", [
    ("--linux=absent", "is not a file"), ("--linux=/etc/passwd", "has no modules"),
    ("--linux=linux-image-absent", "apt-get update"), ("--linux --doorbells fast", "--doorbells"),
    ("--linux --deny devx --fault command@1", "without DevX"),
    ("--linux --deny uar-nc", "uar-nc"), ("--dmesg log", "--linux"), ("--linux --dmesg absent/log", "creating")])
def test_a_wrong_command_line_is_explained_and_nothing_runs(tmp_path, options, words):
    result = launch(*options.split(), "--", "touch", "ran", cwd=tmp_path, text=True)
    assert (result.returncode, words in result.stderr, (tmp_path / "ran").exists()) == (125, True, False), result.stderr


def test_missing_packages_are_named(tmp_path):
    for program in ("bash", "dirname", "readlink", "ldd"):
        (tmp_path / program).symlink_to(need(program))
    result = launch("--linux", "--", "true", text=True, env={"PATH": str(tmp_path)})
    assert result.returncode == 125 and "apt-get install qemu-system-x86 busybox-static" in result.stderr


@full
def test_an_ordinary_user_runs_a_moved_copy_with_an_empty_cache():
    user = dict(user=65534, group=65534, extra_groups=[]) if os.geteuid() == 0 and os.stat("/").st_uid == 0 else {}
    with tempfile.TemporaryDirectory(prefix="moved prefix ", dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        shutil.copytree(PREFIX, f"{folder}/prefix", symlinks=True)
        script = f"{need('ethtool')} -i sim0; {need('ibv_devinfo')}"
        cold, warm = [launch("--linux", "--", "sh", "-c", script, program=f"{folder}/prefix/bin/millrace-sim", cwd="/",
                             text=True, env={"HOME": folder, "PATH": "/usr/bin:/bin"}, **user) for _ in range(2)]
    if "cannot be downloaded" in cold.stderr:
        pytest.skip("needs Debian's package sources")
    for result in (cold, warm):
        assert result.returncode == 0, result.stderr
        assert "driver: mlx5_core" in result.stdout and result.stdout.count("PORT_ACTIVE") == 2
    assert "downloading" in cold.stderr and warm.stderr == ""


@full
def test_signals_reach_the_command_and_nothing_is_left_behind(sim, tmp_path):
    (tmp_path / "run").mkdir()
    script = "trap 'echo got it' USR1; echo ready; while :; do sleep 0.1; done"
    run = sim(["--linux"], ["sh", "-c", script], env=os.environ | {"TMPDIR": str(tmp_path / "run")})
    run.wait_for_output("ready")
    qemu, = Path(f"/proc/{run.process.pid}/task/{run.process.pid}/children").read_text().split()
    run.process.send_signal(signal.SIGUSR1)
    run.wait_for_output("got it")
    run.process.terminate()
    assert run.finish(128 + signal.SIGTERM)["command_status"] == 128 + signal.SIGTERM
    assert list((tmp_path / "run").iterdir()) == [] and not Path("/proc", qemu).exists()


@full
@pytest.mark.parametrize("command, status, words", [
    (["no-such-program"], 127, "no-such-program"),
    (["sh", "-c", "echo 'WARNING: CPU: 0 PID: 1 at made/up.c:1' >/dev/kmsg"], VIOLATION_STATUS, "made/up.c"),
    (["sh", "-c", "echo c >/proc/sysrq-trigger"], 125, "Kernel panic")])
def test_a_bad_end_is_explained(sim, command, status, words):
    run = sim(["--linux"], command)
    run.finish(status)
    assert words in run.output


@pytest.mark.parametrize("kernel, model", [
    ("--linux", "cx6dx"),
    pytest.param(f"--linux={OLDER_KERNEL}", "cx6dx", marks=[full, pytest.mark.linux(OLDER_KERNEL)]),
    *(pytest.param("--linux", model, marks=full) for model in MODELS if model != "cx6dx")])
def test_linuxs_own_interface_carries_ping_and_tcp_with_tso(guest, tap, tmp_path, kernel, model):
    shell = guest("--model", model, "--port", tap.wire, kernel=kernel)
    ip("address", "add", "192.0.2.2/24", "dev", tap.name)
    ip("link", "set", tap.name, "mtu", "1500")
    shell("ip address add 192.0.2.1/24 dev sim0 && ping -c 2 -i 0.2 -W 30 -s 4000 192.0.2.2")
    data = os.urandom(2 << 20)
    with socket.create_server(("192.0.2.2", 5000)) as listener:
        listener.settimeout(harness.DEADLINE)
        shell("bash -c 'exec 3<>/dev/tcp/192.0.2.2/5000; cat <&3 >got; cat got >&3' &")
        with listener.accept()[0] as connection:
            connection.settimeout(harness.DEADLINE)
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            assert connection.makefile("rb").read() == data
    assert "PORT_ACTIVE" in shell("ibv_devinfo")
    assert shell.statistic("sim0", "tx_tso_packets") > 0
    if model != "cx4lx":
        assert re.search(r"rx_striding_rq *: on", shell("ethtool --show-priv-flags sim0"))
    assert shell.run.finish()["refusals"] == []


@pytest.mark.parametrize("testpmd, devargs", [
    ("millrace", ""), *(pytest.param(*case, marks=full) for case in [
        ("millrace", ",dv_flow_en=0"), ("dpdk", ""), ("dpdk", ",dv_flow_en=0"),
        ("dpdk", ",mprq_en=1,rxqs_min_mprq=1")])])
def test_testpmd_forwards_a_file(sim, tmp_path, testpmd, devargs):
    frames = [numbered_frame(size, size) for size in range(60, 1515, 3)]
    program = installed("millrace-testpmd") if testpmd == "millrace" else need("dpdk-testpmd")
    run = sim(["--linux", "--port", f"pcap:in={write_pcap(tmp_path / 'in', frames)},out={tmp_path / 'out'}"],
              ["stdbuf", "-oL", program, "-l", "0-1", "-m", "128", "--no-telemetry", "-a", PF + devargs, "--",
               "--total-num-mbufs=8192", "--no-flush-rx", "--txd=1024", "--stats-period=1"])
    run.wait_for_output(f"TX-packets: {len(frames)} ")
    report = run.interrupt()
    assert read_pcap(tmp_path / "out") == [padded(frame) for frame in frames]
    assert report["objects_alive"] == {} or testpmd == "dpdk"


def arrivals(shell, wire, interface, frames):
    """Which of the frames reach the interface's function, going by its vport counters."""
    def count():
        return sum(shell.statistic(interface, f"rx_vport_{kind}_packets") for kind in ("unicast", "multicast"))

    def arrives(frame):
        before, on_wire = count(), shell.statistic("pf0", "rx_packets_phy")
        wire.send(frame)
        wait_for(lambda: shell.statistic("pf0", "rx_packets_phy") > on_wire, "the frame to reach the port")
        return count() - before
    return [arrives(frame) for frame in frames]


def frame_to(address, vlan=None, source="02:00:00:00:01:00"):
    tag = b"" if vlan is None else b"\x81\x00" + vlan.to_bytes(2, "big")
    return padded(bytes.fromhex((address + source).replace(":", "")) + tag + b"\x88\xb5")


@full
def test_virtual_functions_obey_the_hosts_address_vlan_and_trust(guest, tap):
    shell = guest("--vf", "untrusted", "--port", tap.wire)
    own, other = frame_to(mac(0)), frame_to("02:00:00:00:00:77")

    def settles_at(frames, expected):
        wait_for(lambda: arrivals(shell, tap, "sim0", frames) == expected, f"{expected} to arrive")
    assert mac(0) in shell("ip link set sim0 promisc on; ip link show sim0")
    settles_at([own, other], [1, 0])
    shell("ip link set pf0 vf 0 trust on")
    settles_at([own, other], [1, 1])
    shell("ip link set pf0 vf 0 vlan 5")
    settles_at([own, frame_to(mac(0), 5), frame_to(mac(0), 6)], [0, 1, 0])

    def sent_by_vf():
        shell("ip address replace 192.0.2.1/24 dev sim0; ping -b -c 1 -W 0.1 192.0.2.255 || true")
        return tap.receive(2)
    assert sent_by_vf()[6:18] == bytes.fromhex("020000000001" "8100" "0005" "0800")
    shell("ip link set pf0 vf 0 vlan 0 spoofchk on && ip link set sim0 address 02:00:00:00:00:55")
    assert sent_by_vf() is None
    shell("ip link set pf0 vf 0 spoofchk off")
    assert sent_by_vf()[6:14] == bytes.fromhex("020000000055" "0800")
    shell.run.finish()


@full
def test_sriov_numvfs_gives_functions_that_reach_each_other(guest):
    shell = guest("--port", "sink")
    device = f"/sys/bus/pci/devices/{PF}"
    shell(f"echo 2 >{device}/sriov_numvfs")
    for n in range(2):
        shell(f"name=$(ls {device}/virtfn{n}/net) && unshare --net=$(mktemp /run/space{n}.XXX) true && "
              f"ip link set $name netns /run/space{n}.* && "
              f"nsenter --net=$(ls /run/space{n}.*) sh -c \"ip address add 192.0.2.{n + 1}/24 dev $name; "
              "ip link set $name up\"")
    shell("nsenter --net=$(ls /run/space0.*) ping -c 2 -i 0.2 -w 60 192.0.2.2")
    assert shell(f"echo 0 >{device}/sriov_numvfs; ls /sys/class/infiniband") == "mlx5_0\n"
    assert shell.run.finish()["refusals"] == []


def forwarder_under(sim, disturbance):
    """testpmd forwards an endless flow, and then the disturbance starts. The guest stays until both have ended."""
    script = (f"(until test -e now; do sleep 0.2; done; {disturbance} && echo disturbed) & "
              '"$@"; status=$?; wait; exit $status')
    run = sim(["--linux", "--port", "gen:size=1000"],
              ["sh", "-c", script, "-", installed("millrace-testpmd"), "-l", "0-1", "--no-telemetry", "-a", PF, "--",
               "-i", "--auto-start"], env=os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})
    session = console.Console(run)
    session.wait_for_count(0, "tx_good_packets", 1000)
    (run.report_path.parents[1] / "now").touch()
    return session


def totals(output):
    """Received, sent and dropped, from testpmd's last statistics."""
    return [console.numbers(label, output)[-1] for label in ("RX-packets", "TX-packets", "TX-dropped")]


@full
@pytest.mark.parametrize("disturbance", [f"echo {PF} >/sys/bus/pci/drivers/mlx5_core/unbind",
                                         f"devlink dev reload pci/{PF}", f"echo 1 >/sys/bus/pci/devices/{PF}/remove"],
                         ids=["unbind", "reload", "remove"])
def test_a_card_taken_away_under_traffic_is_a_clear_error_with_every_packet_counted(sim, disturbance):
    run = forwarder_under(sim, disturbance).run
    wait_for(lambda: run.process.poll() is not None, lambda: run.output)
    port, = run.finish(1)["ports"]
    assert f"port 0 ({PF}) has been removed" in run.output and "disturbed" in run.output
    received, sent, dropped = totals(run.output)
    assert received == sent + dropped and received <= port["delivered"]
    stranded = sum(map(int, re.findall(r"tx_dropped_queue_(?:stopped|error) = (\d+)", run.output)))
    assert sent - stranded <= port["tx_frames"] <= sent
    assert port["rx_frames"] == port["delivered"] + port["to_kernel"] + sum(port["drops"].values())


@full
def test_forwarding_recovers_from_a_change_of_the_mtu_with_every_packet_counted(sim):
    session = forwarder_under(sim, "ip link set sim0 mtu 900; sleep 2; ip link set sim0 mtu 1500")
    wait_for(lambda: "disturbed" in session.run.output, lambda: session.run.output)
    session.wait_for_count(0, "tx_good_packets", session.xstats(0)["tx_good_packets"] + 1000)
    session.ask("stop")
    counters = session.xstats(0)
    session.run.type("quit")
    port, = session.run.finish()["ports"]
    received, sent, dropped = totals(session.run.output)
    assert received == sent + dropped and port["drops"]["oversize"] > 0
    assert counters["tx_good_packets"] == port["tx_frames"]
