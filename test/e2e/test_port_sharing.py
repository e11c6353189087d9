"""The interface belongs to the kernel, and others change it or use it while a program runs."""

import json

import pytest
from harness import BUILD, installed, need, pci, simulated_kernel_only, wait_for
from host import run
from port_frames import frames_of, numbered, plain
from port_rig import both_backends, cabled, one_card, simulated_only

pytestmark = simulated_only("an interface that may be left changed")


def problem_with(sender, frame):
    sender.rig.stage([frame])
    problem = sender.prepare()["problem"]
    sender.rig.release()
    return problem or ""


@both_backends
@pytest.mark.parametrize("path", ["", "tx_vec_en=0", "txq_mpw_en=0", "txq_inline_min=18"])
def test_send_follows_the_mtu_and_the_link(card, path):
    frames = numbered(40, 1400)
    with cabled(card, path) as rig:
        sender, receiver = rig.start()
        # The port's count of discards includes the kernel's frames, so the kernel must stay silent. An MTU under 1280
        # would reset the interface's IPv6 settings, and it would announce a link-local address.
        changes = [("sim0 mtu 1300", "sim0 mtu 1500", "MTU", "too_long"), ("sim0 down", "sim0 up", "down", "link_down"),
                   (f"{rig.cable_end(receiver)} down", f"{rig.cable_end(receiver)} up", "down", "link_down")]
        for change, cure, word, reason in changes:
            sender.reset_stats()
            rig.shell(f"ip link set dev {change}")
            wait_for(lambda: word in problem_with(sender, frames[0]), "the queue to hear of it")
            assert sender.send(frames) == 40
            assert (sender.drops(), sender.counters()["tx_good_packets"]) == ({f"tx_dropped_{reason}": 40}, 0)
            rig.shell(f"ip link set dev {cure}")
            wait_for(lambda: not problem_with(sender, frames[0]), "the queue to hear of the cure")
            assert frames_of(rig.carry(frames)) == frames
        rig.shell("ip link set dev sim0 mtu 1800; ip link set dev sim1 mtu 1800")
        wait_for(lambda: not problem_with(sender, plain(1800)), "the queue to hear of the larger MTU")
        assert frames_of(rig.carry([plain(1800)])) == [plain(1800)]


@pytest.mark.parametrize("change, reason", [("mtu 1000", "too_long"), ("down", "link_down")])
def test_no_frame_is_unaccounted_for_when_the_interface_changes_under_traffic(sim, change, reason):
    program = sim(["--port", "sink"], [installed("millrace-testpmd"), "--no-huge", "-a", pci(0), "--", "-i",
                                       "--forward-mode=txonly", "--txpkts=1400"])

    def counters():
        program.type("show port xstats 0")
        lines = program.wait_for_output("tx_phy_errors").splitlines()
        return {name: int(count) for name, _, count in (line.partition(": ") for line in lines) if count.isdigit()}

    program.type("start")
    wait_for(lambda: counters()["tx_good_packets"] > 5000, "traffic")
    with program.network():
        assert run(need("ip"), "link", "set", "sim0", *change.split()).returncode == 0
    wait_for(lambda: counters()[f"tx_dropped_{reason}"] > 5000, "drops")
    program.type("stop", "port stop 0")
    last = counters()
    left = program.finish()["ports"][0]["tx_frames"]
    assert (last["tx_good_packets"], last["tx_good_bytes"]) == (left, 1400 * left)


@one_card
def test_a_programs_exit_leaves_the_link_and_a_raised_mtu_to_those_who_came_later(card):
    with cabled(card, buffer_bytes=10000) as rig:
        rig.shell("ip link set dev sim1 down")
        for port in (rig.sender, rig.receiver):
            port.configure(mtu=9000, promiscuous=True)
            port.start()
        rig.receiver.close()
        rig.receiver.open()
        assert (rig.receiver.mtu(), rig.receiver.link()["up"]) == (9000, True)
        rig.receiver.configure(promiscuous=True)
        rig.receiver.start()
        assert frames_of(rig.carry(numbered(100, 9000))) == numbered(100, 9000)


@one_card
def test_a_lowered_mtu_is_put_back(card):
    with cabled(card) as rig:
        rig.start(mtu=1000)
        rig.start(mtu=1200)
        rig.receiver.close()
        assert rig.receiver.kernel_view()["mtu"] == 1500
        rig.receiver.open()


@simulated_kernel_only("one process as both users; test_linux_hosts.py has two")
@pytest.mark.parametrize("model, warnings", [("cx6dx", 0), ("cx4lx", 1)])
def test_a_second_user_of_the_port_counts_too_or_is_told_once(model, warnings):
    result = run(installed("millrace-sim"), "--manual", "--model", model, "--port", "sink", "--",
                 BUILD / "test/flow/flow_test", "two_users_of_the_port", FLOW_TEST_DEVICE=pci(0))
    assert result.returncode == 0 and result.stderr.count("going on without") == warnings, result.stdout + result.stderr


@simulated_kernel_only("a trace of the program's commands alone")
@one_card
def test_a_port_starts_without_the_counter_that_the_card_refuses_it(card, tmp_path):
    def start(options):
        with cabled(card, sim=f"--trace {tmp_path}/trace {options}") as rig:
            _, receiver = rig.start()
            assert frames_of(rig.carry(numbered(5))) == numbered(5)
            return rig.log(), receiver.xstats()

    log, counters = start("")
    assert "going on without" not in log and "rx_queue_down" in counters
    requests = [json.loads(line)["request"] for line in (tmp_path / "trace").read_text().splitlines()]
    commands = [request for request in requests if request.isupper() or request == "alloc_pd"]
    place = commands.index("ALLOC_FLOW_COUNTER") + 1
    log, counters = start(f"--fault command@{place}")
    assert "going on without" not in log and "rx_queue_down" in counters
    log, counters = start(f"--fault command@{place} --fault command@{place + 1}")
    assert "a flow counter" in log and "going on without" in log and "rx_queue_down" not in counters


CLOSE_FAILS = """
#define _GNU_SOURCE
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int close(int fd) {
    int family = 0, before = errno;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    errno = before;
    long result = syscall(SYS_close, fd);
    return family == AF_NETLINK ? errno = EINTR, -1 : result;
}
"""


def test_a_netlink_socket_whose_close_fails_is_freed_once(sim, tmp_path):
    source, shim = tmp_path / "close_fails.c", tmp_path / "close_fails.so"
    source.write_text(CLOSE_FAILS)
    assert run("cc", "-shared", "-fPIC", source, "-o", shim).returncode == 0
    program = sim([], ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {shim}" exec "$@"', "sh", installed("millrace-testpmd"),
                       "--no-huge", "-a", pci(0)])
    program.finish()
    assert "Port 0 is closed" in program.output and "refused to destroy" not in program.output
