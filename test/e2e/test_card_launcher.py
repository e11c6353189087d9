"""millrace-sim itself: its command line, its wires, the kernel interfaces, and the places where it must run."""
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import ANY

import pytest

import capture_files
from card_client import DROP, ERR, Rq, Sq, ethernet
from harness import (PREFIX, PacketSocket, bring_up_quietly, installed, ip, mac, need, numbered_frame, padded, pci,
                     read_pcap, unsanitized, wait_for, write_pcap)

FRAME = numbered_frame(1)
IDLE = ["sh", "-c", "echo ready; cat"]


def launch(*arguments, **options):
    return subprocess.run([installed("millrace-sim"), *map(str, arguments)], text=True, capture_output=True, timeout=60,
                          **options)


def need_interfaces():
    if "no kernel interfaces" in launch("--", "true").stderr:
        pytest.skip("needs network namespaces and TAP devices")


@pytest.mark.parametrize("arguments, words", [
    ("--modle cx5", "--model"), ("--model cx6", "did you mean"), ("--port lop", "did you mean loop"),
    ("--port pair", "no other end"), ("--port sink " * 9, "up to 8"), ("--port gen:size=59", "60"),
    ("--port gen:sise=64", "size"), ("--port sink:x", "no settings"), ("--port pcap", "in=FILE"),
    ("--port loop:dealy=1ms", "did you mean delay"), ("--port loop:delay=5", "ns, us"),
    ("--port loop:loss=101%", "100%"), ("--port loop:rate=1Mpps", "1kbps"), ("--port loop:buffer=2MiB", "1MiB"),
    ("--port pcap:in=absent", "No such file"), ("--port tap:", "tap:NAME"), ("--fault rx-error", "KIND@N"),
    ("--fault rx-eror@1", "rx-error"), ("--fault remove@0", "N"), ("--fault remove@1,port=2", "port"),
    ("--deny memlock", "memlock=BYTES"), ("--deny devx=1", "no value"), ("--compress always,warp", "wrap"),
    ("--model cx5 --clock real-time", "no real-time clock"), ("--awkward x", "--awkward"),
    ("--model cx5 --model cx7", "'cx5' and as 'cx7'"), ("--port gen:size=64,size=65", "'64' and as '65'"),
    ("--port pcap:out=a,out=b", "'a' and as 'b'"), ("--fault remove@1,port=0,port=1", "'0' and as '1'"),
    ("--deny memlock=1 --deny devx --deny memlock=2", "'1' and as '2'"),
    ("--report absent/report", "creating"), ("--report a --trace ./a", "named twice"), ("true", "put -- before")])
def test_a_wrong_command_line_is_explained_and_nothing_runs(tmp_path, arguments, words):
    result = launch(*arguments.split(), "--", "touch", "ran", cwd=tmp_path)
    assert (result.returncode, words in result.stderr, (tmp_path / "ran").exists()) == (125, True, False), result.stderr


def test_wrong_capture_files(tmp_path):
    good, cooked = write_pcap(tmp_path / "good", [FRAME] * 2), write_pcap(tmp_path / "cooked", [FRAME], link_type=113)
    (tmp_path / "text").write_text("not a capture, but long enough to be one")
    (tmp_path / "cut").write_bytes(Path(good).read_bytes()[:-5])
    for wire, words in [(f"in={cooked}", "not Ethernet"), ("in=text", "pcap or pcapng"), ("in=cut", "truncated"),
                        (f"in={good},out=good", "named twice"), ("out=/dev/full", "No space")]:
        result = launch("--port", f"pcap:{wire}", "--", "true", cwd=tmp_path)
        assert result.returncode == 125 and words in result.stderr
    assert read_pcap(good) == [FRAME] * 2


@pytest.mark.parametrize("program, cure", capture_files.COMPRESSORS.items())
def test_a_compressed_file_is_refused_with_its_unpacker(tmp_path, program, cure):
    (tmp_path / "in").write_bytes(capture_files.compressed(program))
    result = launch("--port", "pcap:in=in", "--", "true", cwd=tmp_path)
    assert result.returncode == 125 and cure in result.stderr


@pytest.mark.parametrize("shape", [*capture_files.PCAPNG_SHAPES, "mixed-links"])
def test_every_valid_shape_of_pcapng_is_read(card, tmp_path, shape):
    make = capture_files.PCAPNG_SHAPES.get(shape)
    (tmp_path / "in").write_bytes(make(tmp_path) if make else capture_files.MIXED_LINKS)
    c = card("--port", f"pcap:in={tmp_path / 'in'}")
    rq = c.receiver(slots=256, size=512)
    assert [c.read(buffer, cqe.count) for cqe, buffer in zip(rq.cq.poll(), rq.buffers)] == capture_files.FRAMES
    assert c.finish()["ports"][0]["drops"] == ({} if make else {"wire_full": 3})


@pytest.mark.parametrize("option", ["--trace", "--report"])
def test_an_output_on_a_full_disk_fails_the_run(option):
    result = launch(option, "/dev/full", "--", need("ibv_devinfo"))
    assert result.returncode == 125 and result.stderr.count("writing /dev/full: No space left") == 1


def test_help_on_a_full_disk_fails():
    with open("/dev/full", "w") as full:
        assert subprocess.run([installed("millrace-sim"), "--help"], stdout=full).returncode == 125


def test_a_trace_that_runs_out_of_room_ends_with_a_whole_line(tmp_path):
    script = f"trap '' XFSZ; ulimit -f 1; exec {need('ibv_devinfo')} -v"
    result = launch("--trace", tmp_path / "trace", "--", "sh", "-c", script)
    assert result.returncode == 125 and "File too large" in result.stderr
    assert [json.loads(line) for line in (tmp_path / "trace").read_text().splitlines()]


def test_a_wire_that_runs_out_of_room_ends_with_a_whole_frame(card, tmp_path):
    c = card("--port", f"pcap:out={tmp_path / 'out'}")
    sq = Sq(c)
    room = 24 + 2 * (16 + len(FRAME))
    resource.prlimit(c.run.process.pid, resource.RLIMIT_FSIZE, (room + 30, resource.RLIM_INFINITY))
    for _ in range(4):
        sq.send(ethernet(FRAME))
    resource.prlimit(c.run.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    c.channel.close()
    assert c.run.finish(125)["ports"][0]["drops"] == {"wire_full": 2} and "File too large" in c.run.output
    assert (tmp_path / "out").stat().st_size == room


def test_status_input_and_signals_pass_through_and_nothing_is_left_behind(sim, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path / "run")}
    (tmp_path / "run").mkdir()
    assert launch("--", "sh", "-c", "read status; exit $status", input="7\n", env=environment).returncode == 7
    assert launch("--", "no-such-program", env=environment).returncode == 127
    assert launch("--", "sh", "-c", "kill -SEGV $$", env=environment, cwd=tmp_path).returncode == 128 + signal.SIGSEGV
    run = sim([], IDLE, env=environment)
    run.wait_for_output("ready")
    run.process.terminate()
    run.process.wait(60)
    assert run.finish(128 + signal.SIGTERM)["command_status"] == 128 + signal.SIGTERM
    assert list((tmp_path / "run").iterdir()) == []


def test_a_file_waits_for_buffers_and_a_step_writes_the_output(card, tmp_path):
    frames = [numbered_frame(n, 40 + 9 * n) for n in range(10)]
    output = tmp_path / "with, comma.pcap"
    c = card("--port", f"pcap:in={write_pcap(tmp_path / 'in', frames)},out={output}")
    c.step()
    rq = c.receiver(buffers=4)
    assert len(rq.cq.poll()) == 4
    rq.fill(20)
    assert [cqe.count for cqe in rq.cq.poll()] == [len(padded(frame)) for frame in frames[4:]]
    Sq(c).send(ethernet(frames[0]))
    assert read_pcap(output) == [padded(frames[0])]
    assert c.finish()["ports"][0]["drops"] == {}


def test_the_generator_makes_numbered_datagrams_in_flows(card):
    c = card("--port", "gen:size=100,flows=3,count=5")
    rq = c.receiver()
    assert [(cqe.count, cqe.ok) for cqe in rq.cq.poll()] == [(100, 7)] * 5
    assert [c.unpack(">34xH6xQ", buffer) for buffer in rq.buffers[:5]] == [(1024 + n % 3, n) for n in range(5)]


def test_generated_checksums_are_right_at_an_odd_length(card):
    c = card("--port", "gen:size=61,flows=7,count=200")
    rq = c.receiver(slots=256, size=64)
    assert [cqe.ok for cqe in rq.cq.poll()] == [7] * 200


@pytest.mark.parametrize("wire, reason", [("gen", "rule"), ("gen:size=2000", "oversize")])
def test_a_step_ends_though_an_endless_generator_is_being_dropped(card, wire, reason):
    c = card("--port", wire)
    c.rule((DROP, 0))
    c.step()
    assert list(c.finish()["ports"][0]["drops"]) == [reason]


def test_a_loop_returns_frames_in_the_same_step(card):
    c = card("--port", "loop")
    rq = c.receiver()
    sq = Sq(c, cq=rq.cq)
    assert [cqe.op_own >> 4 for cqe in sq.send(ethernet(FRAME))] == [0, 2]
    assert c.read(rq.buffers[0], 64) == FRAME


@pytest.mark.parametrize("cable, arrived, drops", [
    ("loss=25%", 15, {"cable_loss": 5}), ("repeat=10%", 22, {}), ("rate=1kbps,buffer=840", ANY, {"cable_full": 9})])
def test_a_cable_counts_what_it_loses(sim, cable, arrived, drops):
    run = sim(["--port", f"pair:{cable}", "--port", "pair"],
              [installed("millrace-gen"), "--no-huge", "-a", pci(0), "--", "send", "--rate", "max", "--count", 20])
    near, far = run.finish()["ports"]
    assert (near["tx_frames"], near["drops"], far["rx_frames"]) == (20, drops, arrived)


def test_eight_ports_are_cabled_in_pairs_and_their_kernel_interfaces_use_the_cables(sim):
    need_interfaces()
    run = sim(["--port", "pair"] * 3 + ["--port", "sink"] * 4 + ["--port", "pair"], IDLE)
    run.wait_for_output("ready")
    with run.network():
        ends = {n: PacketSocket(f"sim{n}") for n in (0, 1, 2, 7)}
        assert [link["address"] for link in json.loads(ip("-j", "link")) if "sim" in link["ifname"]] == [
            mac(n) for n in range(8)]
    for source, target in ((0, 1), (1, 0), (2, 7)):
        ends[source].send(numbered_frame(source, port=target))
        ends[target].expect(numbered_frame(source, port=target))
    assert [port["from_kernel"] for port in run.finish()["ports"]] == [1, 1, 1, 0, 0, 0, 0, 0]


def test_the_kernel_keeps_what_no_rule_takes(card, tap):
    c = card("--port", tap.wire)
    rq = Rq(c)
    rq.fill()
    c.rule(rq.tir(), ethertype=0x88b5)
    with c.run.network():
        ip("address", "add", "192.0.2.1/24", "dev", "sim0")
        listener = socket.socket(type=socket.SOCK_DGRAM)
    ip("address", "add", "192.0.2.2/24", "dev", tap.name)
    with listener, socket.socket(type=socket.SOCK_DGRAM) as sender:
        listener.bind(("", 7))
        listener.setblocking(False)
        tap.send(FRAME)
        sender.sendto(b"after ARP", ("192.0.2.1", 7))

        def datagram():
            c.step()
            try:
                return listener.recv(100)
            except BlockingIOError:
                return None
        assert wait_for(datagram, "the datagram") == b"after ARP"
    assert [cqe.count for cqe in rq.cq.poll()] == [64]


def test_an_interface_as_the_wire(sim, network):
    need_interfaces()
    ip("link", "add", "near", "type", "veth", "peer", "name", "far")
    bring_up_quietly("near")
    bring_up_quietly("far")
    far = PacketSocket("far")
    run = sim(["--port", "iface:near"], IDLE)
    run.wait_for_output("ready")
    with run.network():
        kernel = PacketSocket("sim0")
    tagged = FRAME[:12] + b"\x81\x00\x00\x05" + FRAME[12:]
    kernel.wait_until_forwarding(source=far)
    assert kernel.exchange([tagged], source=far) + far.exchange([tagged], source=kernel) == [tagged] * 2
    run.finish()
    for wire, words in (("iface:absent", "must exist"), ("tap:near", "use iface:near")):
        assert words in launch("--port", wire, "--", "true").stderr


def test_the_interface_sets_the_ports_mtu_and_link(card):
    need_interfaces()
    c = card()
    rq = c.receiver(size=10000)

    def delivered(length):
        c.inject(numbered_frame(0, length))
        return len(rq.cq.poll())
    assert (delivered(1518), delivered(1519)) == (1, 0)
    assert c.shell("ip link set sim0 mtu 9979") != 0
    assert c.shell("ip link set sim0 mtu 9978 && ip -d link show sim0 | grep -q 'minmtu 68 maxmtu 9978'") == 0
    assert (delivered(9996), delivered(9997)) == (1, 0)
    assert c.shell("ip link set sim0 down") == 0
    assert (delivered(64), c.async_events(), rq.get("state") != ERR) == (0, [10], True)
    assert c.finish()["ports"][0]["drops"] == {"oversize": 2, "link_down": 1}


def test_ethtool_sees_an_mlx5_interface(card):
    need_interfaces()
    ethtool = need("ethtool")
    c = card("--model", "cx4lx")
    rq = c.receiver()
    c.inject(FRAME, numbered_frame(0, 2000), bytes.fromhex("0180c2000001" "020000000100" "8808" "0001" "ffff"))
    assert len(rq.cq.poll()) == 1
    assert c.shell(" && ".join(f"{ethtool} {words}" for words in (
        "-i sim0", "sim0", "-A sim0 rx off", "-a sim0", "-S sim0"))) == 0
    c.finish()
    text = " ".join(c.run.output.split())
    for expected in ("driver: mlx5_core", "bus-info: c0de:00:00.0", "Speed: 25000Mb/s", "RX: off TX: on",
                     "rx_vport_unicast_packets: 1 rx_vport_unicast_bytes: 68", "rx_packets_phy: 3",
                     "rx_oversize_pkts_phy: 1", "rx_pause_ctrl_phy: 1"):
        assert expected in text


@pytest.mark.parametrize("trust, with_lists, promiscuous", [("trusted", [1, 1, 1, 0], [1, 1, 1, 1]),
                                                            ("untrusted", [1, 0, 1, 0], [1, 0, 1, 0])])
def test_a_virtual_function_gets_only_what_its_switch_grants(card, trust, with_lists, promiscuous):
    need_interfaces()
    c = card("--vf", trust)
    rq = c.receiver()

    def delivered():
        addresses = ("020000000001", "020000000077", "01005e000077", "020000000099")
        return [c.inject(bytes.fromhex(address) + FRAME[6:]) or len(rq.cq.poll()) for address in addresses]
    assert delivered() == [1, 0, 0, 0]
    assert c.shell(f"{need('bridge')} fdb add 02:00:00:00:00:77 dev sim0") == 0
    assert c.shell("ip maddr add 01:00:5e:00:00:77 dev sim0") == 0
    assert delivered() == with_lists
    assert c.shell("ip link set sim0 promisc on; grep -q 0x101e $SYSFS_PCI_DEVICES/c0de:00:00.0/device") == 0
    assert delivered() == promiscuous


def test_removal_takes_the_devices_away(card):
    c = card("--fault", "remove@1")
    Sq(c).send(ethernet(FRAME))
    wait_for(lambda: c.shell("test -e $SYSFS_PCI_DEVICES/c0de:00:00.0 || ip link show sim0"), "the port to go")
    assert c.shell("test -e /dev/infiniband/uverbs0") == 1


def test_the_card_works_where_namespaces_are_forbidden(card):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    # A user namespace that may have no network namespaces is what such a container amounts to.
    script = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"'
    result = subprocess.run([need("unshare"), "-Urn", "sh", "-c", script, "-", installed("millrace-sim"), "--",
                             need("ibv_devinfo")], text=True, capture_output=True, timeout=60)
    if "millrace-sim" not in result.stderr:
        pytest.skip("needs user namespaces")
    assert (result.returncode, result.stdout.count("PORT_ACTIVE")) == (0, 2) and "no kernel interfaces" in result.stderr
    c = card("--deny", "netdev")
    Sq(c).send(ethernet(FRAME))
    assert c.sent() == [FRAME] and c.shell("ip link show sim0") != 0


def test_an_ordinary_user_runs_a_copy_from_a_folder_with_a_space():
    library = next(PREFIX.glob("lib*/**/libmillrace-sim.so.0"))
    user = dict(user=65534, group=65534, extra_groups=[]) if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="moved prefix ", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        for path in (library, PREFIX / "bin/millrace-sim"):
            (Path(folder) / path.relative_to(PREFIX)).parent.mkdir(parents=True)
            shutil.copy(path, Path(folder) / path.relative_to(PREFIX))
        result = subprocess.run([f"{folder}/bin/millrace-sim", "--", "sh", "-c", f"id -u; {need('ibv_devinfo')}"],
                                text=True, capture_output=True, timeout=60, env={}, cwd="/", **user)
    assert (result.returncode, result.stdout.count("PORT_ACTIVE")) == (0, 2), result.stderr
    assert int(result.stdout.split()[0]) == user.get("user", os.geteuid())


def test_a_c_program_links_through_pkg_config(tmp_path):
    (tmp_path / "main.c").write_text("""
        #include <errno.h>
        #include <millrace/sim.h>
        int main(void) {
            char frame[64] = {0};
            millrace_sim_step();
            return millrace_sim_inject(1, frame, 64, 3) != 3 || millrace_sim_inject(2, frame, 64, 1) != -ENODEV ||
                   millrace_sim_inject(0, frame, 13, 1) != -EINVAL || millrace_sim_fault("what@1") != -EINVAL ||
                   millrace_sim_collect(0, frame, 64) != -EINVAL || millrace_sim_sent(0) != 0;
        }""")
    folder = next(PREFIX.glob("lib*/**/millrace-sim.pc")).parent
    flags = subprocess.check_output([need("pkg-config"), f"--define-variable=prefix={PREFIX}", "--cflags", "--libs",
                                     "millrace-sim"], text=True, env={"PKG_CONFIG_PATH": str(folder)})
    subprocess.run([need("cc"), "-std=c99", "-Wall", "-Werror", "main.c", *flags.split()], cwd=tmp_path, check=True)
    assert launch("--manual", "--", tmp_path / "a.out").returncode == 0
    assert "--manual" in launch("--", tmp_path / "a.out", cwd=tmp_path).stderr


def round_trip(c):
    rq = c.receiver()
    Sq(c).send(ethernet(FRAME))
    assert [cqe.count for cqe in rq.cq.poll()] == [64]
    return c.finish()


def test_exact_doorbells_under_address_sanitizer(card):
    runtime = subprocess.check_output([need("cc"), "-print-file-name=libasan.so"], text=True).strip()
    if not os.path.isabs(runtime):
        pytest.skip("needs libasan")
    script = f'LD_PRELOAD=$LD_PRELOAD:{runtime} ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 exec "$@"'
    c = card("--port", "loop", wrapper=["setarch", "--addr-no-randomize", "sh", "-c", script, "-"])
    assert round_trip(c)["ports"][0]["doorbells"] == 1


@pytest.mark.full
@unsanitized("valgrind cannot run such a program")
def test_valgrind_gets_fast_doorbells_and_is_told_so(card):
    c = card("--port", "loop", wrapper=[need("valgrind"), "-q", "--error-exitcode=9", "--undef-value-errors=no"])
    round_trip(c)
    assert "gets fast ones" in c.run.output


def test_the_programs_own_faults_still_reach_its_handler(card):
    c = card(wrapper=["env", "PYTHONFAULTHANDLER=1"])
    with pytest.raises(AssertionError, match="has ended"):
        c.call("strlen", 8)
    c.channel.close()
    c.run.finish(128 + signal.SIGSEGV)
    assert "Fatal Python error: Segmentation fault" in c.run.output


def test_an_idle_card_sleeps(sim):
    script = """if True:
        import ctypes, time
        verbs = ctypes.CDLL("libibverbs.so.1")
        verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
        assert verbs.ibv_open_device(ctypes.c_void_p(verbs.ibv_get_device_list(None)[0]))
        time.sleep(0.3)
        before, began = time.process_time(), time.monotonic()
        time.sleep(0.7)
        assert time.process_time() - before < 0.05 * (time.monotonic() - began)"""
    assert sim([], [sys.executable, "-c", script]).finish()["objects_alive"]["context"] == 1
