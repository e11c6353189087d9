"""The telemetry socket of a running application."""
import json
import os
import signal
import socket
import stat
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest.mock import ANY
from urllib.request import ProxyHandler, URLError, build_opener

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from applications import build
from console import Console
from harness import BUILD, DEADLINE, installed, mac, need, numbered_frame, pci, private_network, wait_for

CPU = min(os.sched_getaffinity(0))


@pytest.fixture
def path(runtime_folder):
    return Path(runtime_folder, "dpdk/rte/dpdk_telemetry.v2")


def connect(path):
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.settimeout(DEADLINE)
    client.connect(str(path))
    return client, json.loads(client.recv(1024))


def ask(client, request):
    client.send(request)
    return json.loads(client.recv(16384))


def test_dpdks_client_reads_every_endpoint(interactive):
    session = interactive(["gen:count=300,size=100", "sink"], "-a", eal=["--file-prefix=other"])
    session.wait_for_count(1, "tx_good_packets", 300)
    requests = ["/", "/info", "/help,/ethdev/stats", "/eal/params", "/eal/app_params", "/mempool/list",
                "/mempool/info,mb_pool_0", "/ethdev/list", "/ethdev/stats,0", "/ethdev/xstats,1", "/ethdev/info,1",
                "/ethdev/link_status,0", "/eal/lcore/list", "/eal/lcore/info,0", "/eal/lcore/usage", "/ethdev/macs,0",
                "/ethdev/flow_ctrl,0", "/ethdev/rss_info,0", "/ethdev/rx_queue,0,0", "/ethdev/tx_queue,1,0",
                "/eal/memzone_list", "/eal/memzone_info,0"]
    output = subprocess.run(["/usr/bin/python3", need("dpdk-telemetry.py"), "-f", "other"], input="\n".join(requests),
                            check=True, text=True, capture_output=True, timeout=DEADLINE).stdout
    replies = {name: value for line in output.splitlines() for name, value in json.loads(line).items()}
    assert sorted(replies) == replies["/"] and None not in replies.values()
    assert replies["/eal/app_params"] == ["-i", "-a"] and "--file-prefix=other" in replies["/eal/params"]
    assert replies["/mempool/list"] == ["mb_pool_0"] and f"n={replies['/mempool/info']['size']}," in session.greeting
    assert replies["/ethdev/list"] == [0, 1] and replies["/ethdev/info"]["name"] == pci(1)
    assert replies["/ethdev/stats"]["ibytes"] == 30000 and replies["/ethdev/stats"]["q_ipackets"] == [300] + [0] * 15
    assert replies["/ethdev/xstats"]["tx_good_packets"] == 300
    assert replies["/ethdev/link_status"] == {"status": "UP", "speed": 100000, "duplex": "full-duplex"}
    assert replies["/eal/lcore/list"] == [0, 1] and replies["/ethdev/macs"] == [mac(0)]
    assert len(replies["/ethdev/rss_info"]["rss_key"]) == 2 * replies["/ethdev/rss_info"]["rss_key_len"] == 80


def test_lcores_settings_and_counters_that_are_not_zero(sim, path):
    session = Console(sim(["--port", "gen:count=3"], [
        installed("millrace-testpmd"), "--no-huge", f"--lcores=2@{CPU},7@{CPU}", "--", "-i", "-a", "--rxq=2"]))
    session.wait_for_count(0, "tx_good_packets", 3)
    session.ask("mac_addr add 0 02:00:00:00:00:99",
                "set flow_ctrl rx on tx off 0 0 0 0 mac_ctrl_frame_fwd off autoneg off 0")
    client, _ = connect(path)

    def value(request):
        return ask(client, request.encode())[request.partition(",")[0]]
    assert value("/eal/lcore/list") == [2, 7] and value("/eal/lcore/info,3") is None
    assert value("/eal/lcore/info,2") == {"lcore_id": 2, "socket": ANY, "role": "RTE", "cpuset": [CPU]}
    wait_for(lambda: "busy_cycles" in value("/eal/lcore/info,7"), "the polling lcore to be measured")
    assert value("/ethdev/macs,0") == [mac(0), "02:00:00:00:00:99"]
    assert value("/ethdev/flow_ctrl,0") == {"rx_pause": "on", "tx_pause": "off", "autoneg": "off"}
    assert value("/ethdev/rss_info,0")["rss_hf"] == hex(value("/ethdev/info,0")["ethdev_rss_hf"])
    counters = value("/ethdev/xstats,0,hide_zero=true")
    assert counters["rx_good_packets"] == 3 and 0 not in counters.values()
    assert value("/ethdev/xstats,0,hide_zero=false")["rx_errors"] == 0


def test_a_c_program_lists_its_rings(sim, path, tmp_path):
    (tmp_path / "rings.c").write_text("""
        #include <rte_eal.h>
        #include <rte_ring.h>
        int main(int argc, char** argv) {
            if (rte_eal_init(argc, argv) < 0) return 1;
            rte_ring_free(rte_ring_create("gone", 8, SOCKET_ID_ANY, 0));
            rte_ring_enqueue(rte_ring_create("work", 16, SOCKET_ID_ANY, RING_F_SC_DEQ), argv);
            fputs("ready", stderr);
            getchar();
            return rte_eal_cleanup();
        }""")
    running = sim([], [build(tmp_path / "rings.c", tmp_path / "rings", "millrace-dpdk"), "--no-huge", "--no-pci"])
    running.wait_for_output("ready")
    client, _ = connect(path)
    assert ask(client, b"/ring/list") == {"/ring/list": ["work"]}
    assert ask(client, b"/ring/info,gone") == {"/ring/info": None}
    expected = dict(size=16, mask="0xf", capacity=15, used_count=1, producer_type="MP", consumer_type="SC")
    assert ask(client, b"/ring/info,work")["/ring/info"].items() >= expected.items()
    running.finish()


def test_a_c_program_adds_endpoints(sim, path, tmp_path):
    (tmp_path / "own.c").write_text(r"""
        #include <rte_eal.h>
        #include <rte_telemetry.h>
        static int answer(const char* command, const char* parameter, struct rte_tel_data* reply) {
            if (parameter == NULL) return -1;
            struct rte_tel_data* list = rte_tel_data_alloc();
            rte_tel_data_start_array(list, RTE_TEL_UINT_VAL);
            rte_tel_data_add_array_uint(list, UINT64_MAX);
            rte_tel_data_start_dict(reply);
            rte_tel_data_add_dict_int(reply, "wrong_kind", rte_tel_data_add_array_string(list, "x"));
            rte_tel_data_add_dict_string(reply, "command", command);
            rte_tel_data_add_dict_string(reply, "parameter", parameter);
            rte_tel_data_add_dict_uint_hex(reply, "hex", 255, 16);
            return rte_tel_data_add_dict_container(reply, "list", list, 0);
        }
        int main(int argc, char** argv) {
            if (rte_telemetry_register_cmd("/app/early", answer, "Before the EAL.") != 0) return 1;
            if (rte_eal_init(argc, argv) < 0) return 1;
            if (rte_telemetry_register_cmd("/app/late", answer, "After.") != 0) return 2;
            if (rte_telemetry_register_cmd("/no spaces", answer, "") != -EINVAL) return 3;
            fputs("ready", stderr);
            getchar();
            return rte_eal_cleanup();
        }""")
    running = sim([], [build(tmp_path / "own.c", tmp_path / "own", "millrace-dpdk"), "--no-huge", "--no-pci"])
    running.wait_for_output("ready")
    client, _ = connect(path)
    for name in "/app/early", "/app/late":
        assert ask(client, f'{name},a,"b'.encode())[name] == {
            "wrong_kind": -22, "command": name, "parameter": 'a,"b', "hex": "0x00ff", "list": [2 ** 64 - 1]}
        assert ask(client, name.encode()) == {name: None}
    assert ask(client, b"/help,/app/late") == {"/help": {"/app/late": "After."}}
    running.finish()


def test_dpdks_exporter_gives_true_figures(interactive, path):
    """It came after Debian's DPDK, so it must be on the PATH."""
    exporter = Path(need("dpdk-telemetry-exporter.py")).resolve()
    session = interactive(["gen:count=300,size=100", "sink"], "-a")
    session.wait_for_count(1, "tx_good_packets", 300)
    command = ["/usr/bin/python3", "-B", exporter, "-s", path, "-o", "prometheus://127.0.0.1:9876",
               "-p", exporter.parents[1] / "share/dpdk/telemetry-endpoints"]

    def scrape():
        with suppress(URLError), build_opener(ProxyHandler({})).open("http://127.0.0.1:9876") as reply:
            text = reply.read().decode()
            return "busy_cycles{" in text and text
    with private_network(), subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = wait_for(scrape, "the exporter").splitlines()
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
    figures = {name: int(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    def figure(name, label=""):
        return next(value for key, value in figures.items() if name in key and label in key)
    assert (figure("rx_packets", pci(0)), figure("tx_bytes", pci(1)), figure("rx_missed", pci(0))) == (300, 30000, 0)
    assert figure("busy_cycles") < figure("total_cycles") / 2
    assert 2176 * ask(connect(path)[0], b"/mempool/info,mb_pool_0")["/mempool/info"]["size"] < figure("used_bytes")
    assert figure("used_bytes") <= figure("total_bytes")


def test_stuck_and_garbled_clients_disturb_nothing(interactive, tap, path):
    session = interactive([tap.wire], "-a")
    idle = [connect(path)[0] for _ in range(70)]
    stuck, _ = connect(path)
    stuck.setblocking(False)
    with pytest.raises(BlockingIOError):
        while True:
            stuck.send(b"/ethdev/xstats,0")
    client, _ = connect(path)
    for request in b"/ethdev/stats", b"/ethdev/stats,9", b"/ethdev/stats,0x", b'\xff"\\\0\n/', b"/info," + bytes(50000):
        assert list(ask(client, request).values()) == [None]
    frames = [numbered_frame(number) for number in range(100)]
    assert tap.exchange(frames) == frames
    assert ask(client, b"/ethdev/stats,0\n")["/ethdev/stats"]["ipackets"] == 100
    session.ask("stop", "port close 0")
    assert ask(client, b"/ethdev/list") == {"/ethdev/list": []}
    session.run.finish()
    for each in *idle, stuck, client:
        each.close()


def test_each_process_has_a_private_socket_and_leaves_none(interactive, path):
    quiet = interactive(["sink"], eal=["--no-telemetry"])
    assert not path.parent.exists()
    quiet.run.finish()

    first, second = interactive(["sink"]), interactive(["sink"], "--rxq=2")
    assert "dpdk-telemetry.py -f rte -i 1" in second.greeting
    assert ask(connect(f"{path}:1")[0], b"/eal/app_params") == {"/eal/app_params": ["-i", "--rxq=2"]}
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    killed = connect(path)[1]["pid"]
    os.kill(killed, signal.SIGKILL)
    wait_for(lambda: first.run.process.poll() is not None, "the first to end")
    third = interactive(["sink"])
    assert connect(path)[1]["pid"] != killed
    for session in second, third:
        session.run.finish()
    assert list(path.parent.iterdir()) == []


@pytest.mark.skipif(Path("/proc/self/uid_map").read_text().split()[2] == "1" or os.geteuid() != 0, reason="needs root")
def test_another_user_is_turned_away_even_if_the_modes_let_it_in(interactive, path):
    interactive(["sink"])
    for each in path, *path.parents[:3]:
        each.chmod(0o777)
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.settimeout(DEADLINE)
    os.seteuid(65534)
    try:
        client.connect(str(path))
    finally:
        os.seteuid(0)
    assert client.recv(1024) == b""


def test_an_application_has_it_without_asking(sim, path):
    running = sim(["--port", "sink", "--port", "sink"], [BUILD / "app/examples/forward", "--no-huge", "-l", CPU])
    wait_for(path.exists, "the socket")
    client, _ = connect(path)
    wait_for(lambda: ask(client, b"/ethdev/list") == {"/ethdev/list": [0, 1]}, "both ports")
    wait_for(lambda: ask(client, b"/ethdev/info,1")["/ethdev/info"]["dev_started"], "the last port to start")
    running.interrupt(status=None)


def test_a_capture_shows_its_packets_and_lcores(sim, tap, path, tmp_path):
    running = sim(["--port", tap.wire], [installed("millrace-capture"), "--no-huge", "-l", CPU, "--", "--udp-port", 9,
                                         "--mode", "raw", "--payload-bytes", 100, "--ring-mb", 8,
                                         "--out", tmp_path / "out"])
    running.wait_for_output("Listening")
    client, _ = connect(path)
    frame = bytes(Ether(src=mac(1), dst=mac(0)) / IP(src="10.0.0.1", dst="10.0.0.2") / UDP(dport=9) / bytes(100))

    def counted():
        stats = ask(client, b"/ethdev/stats,0")["/ethdev/stats"]
        return stats["ipackets"], stats["ibytes"]

    for total in (30, 60):
        tap.send(*[frame] * 30)
        wait_for(lambda: counted() == (total, total * len(frame)), counted)
    assert ask(client, b"/eal/lcore/list") == {"/eal/lcore/list": [CPU]}
    running.interrupt()


def test_forwarding_goes_on_without_a_socket(interactive, runtime_folder):
    Path(runtime_folder, "dpdk").write_text("in the way")
    session = interactive(["gen:count=10"], "-a")
    assert "going on without telemetry" in session.greeting and "RUNTIME_DIRECTORY" in session.greeting
    session.wait_for_count(0, "tx_good_packets", 10)
