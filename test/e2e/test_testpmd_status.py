"""testpmd finishes its job or fails with the reason, and its reports have every lost packet."""
import os
import re
import subprocess

import pytest

from console import command_line, numbers
from harness import DEADLINE, installed, ip, numbered_frame, read_pcap, wait_for, write_pcap

FRAMES = [numbered_frame(number, 200) for number in range(50000)]


def run(devices, *arguments, typed="", lcores=2, **popen):
    command = command_line(*arguments, lcores=lcores, eal=["--no-pci", *(f"--vdev={each}" for each in devices)])
    return subprocess.run(command, input=typed, text=True, timeout=DEADLINE,
                          **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen})


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pcap("a", FRAMES[:30000])
    write_pcap("b", FRAMES[30000:])


@pytest.mark.parametrize("arguments, typed, lcores", [([], "", 1), ([], "", 2), (["-i"], "start\n", 2)])
def test_at_the_end_of_input_it_finishes_the_file(files, arguments, typed, lcores):
    result = run(["net_pcap0,rx_pcap=a,tx_pcap=out"], *arguments, typed=typed, lcores=lcores)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    assert len(read_pcap("out")) == 30000 and read_pcap("out") == FRAMES[:30000]


def test_every_file_is_read_and_written(files):
    for arguments in [], ["--rxq=1"]:
        assert run(["net_pcap0,rx_pcap=a,rx_pcap=b", "net_pcap1,tx_pcap=both"], *arguments).returncode == 0
        assert len(read_pcap("both")) == len(FRAMES) and sorted(read_pcap("both")) == FRAMES
    assert run(["net_pcap0,rx_pcap=a,rx_pcap=b,tx_pcap=c,tx_pcap=d"]).returncode == 0
    assert read_pcap("c") == FRAMES[:30000] and read_pcap("d") == FRAMES[30000:]


@pytest.mark.parametrize("device, arguments, typed, status, says", [
    ("tx_pcap=c,tx_pcap=d", "--txq=1", "", 1, "--txq=1 leaves port 0 no queue for d"),
    ("rx_pcap=a,tx_pcap=c,tx_pcap=d", "", "", 0, "nothing is forwarded to d"),
    ("rx_pcap=a,tx_pcap=c", "--forward-mode=rxonly", "", 0, "nothing is forwarded to c"),
    ("rx_pcap=a", "--forward-mode=txonly", "", 0, "before the end of its capture files"),
    ("rx_pcap=a,tx_pcap=c", "-i", "port 0 txq 0 stop\nstart\n", 1, "came to a halt before the end of a capture file"),
])
def test_no_file_is_left_out_in_silence(files, device, arguments, typed, status, says):
    result = run([f"net_pcap0,{device}"], *arguments.split(), typed=typed)
    assert result.returncode == status and says in result.stderr, result.stderr


@pytest.mark.parametrize("arguments", ["", "--help", "-i", "--stats-period=0.01", "--stats-format=json",
                                       "--stats-format=json --stats-period=0.01"])
@pytest.mark.parametrize("reason", ["No space left", "Broken pipe"])
def test_lost_output_is_a_failure(arguments, reason):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        result = run(["net_null0"], *arguments.split(), stdout=pipe if reason == "Broken pipe" else full)
    assert result.returncode == 1 and re.search(f"error: .*standard output.*{reason}", result.stderr), result.stderr


def test_with_standard_output_closed_no_text_gets_into_a_file(files):
    result = run(["net_pcap0,rx_pcap=a,tx_pcap=out"], preexec_fn=lambda: os.close(1))
    assert result.returncode == 1 and "standard output" in result.stderr
    assert b"Port" not in open("out", "rb").read()


@pytest.mark.parametrize("typed, says", [
    ("\nset fwd macswp\nset burst 7\nquit\n", "error: line 2 of standard input: Bad arguments: unexpected 'macswp'"),
    ("port stop 9\nset burst 7\nstrat", "2 commands failed, the first at line 1 of standard input: Invalid port"),
])
def test_a_bad_command_from_a_pipe_fails_the_run(typed, says):
    result = run(["net_null0"], "-i", typed=typed)
    assert result.returncode == 1 and says in result.stderr, result.stderr
    assert "burst set to 7" in result.stdout and "Bye..." in result.stdout


@pytest.mark.parametrize("typed", ["start tx_first\nsleep 0.1\nstop\nquit\n", "start tx_first\nquit\n",
                                   "set fwd 5tswap\nstart tx_first 3\nsleep 0.1\nstop\nport stop all\n"])
def test_the_first_example_ends_with_no_loss(typed):
    result = subprocess.run([installed("millrace-sim"), "--", *command_line("-i")], input=typed, text=True,
                            capture_output=True, timeout=DEADLINE)
    assert result.returncode == 0 and not re.search(r"^Port \d: \w+ = ", result.stdout, re.M), result.stdout
    assert numbers("RX-total", result.stdout)[-1] == numbers("TX-total", result.stdout)[-1] >= 64


def test_stop_takes_back_no_frames_but_those_of_tx_first(interactive):
    session = interactive(["gen", "sink"])
    session.ask("start tx_first")
    session.wait_for_count(1, "tx_good_packets", 1000)
    said = session.ask("stop")
    assert numbers("RX-packets", said)[0] + 32 == numbers("TX-total", said)[1]


def test_without_flush_rx_they_go_round_again(interactive):
    session = interactive(["pair", "pair"], "--no-flush-rx")
    session.ask("start tx_first", "stop", "clear port stats all", "start")
    session.wait_for_count(0, "rx_good_packets", 1000)


def test_a_send_error_in_the_last_burst_is_counted_and_named(sim):
    running = sim(["--port", "sink", "--fault", "tx-error@1"], command_line("-i", "--forward-mode=rxonly"))
    running.type("start tx_first", "stop")
    said = running.wait_for_output("\nDone.")
    running.finish()
    assert numbers("TX-total", said)[0] == 32 and numbers("TX-dropped", said)[0] > 0
    assert re.search(r"Port 0: tx_dropped_queue_error = \d+: send queue 0: .*syndrome", said), running.output
    assert "warning above" not in running.output


@pytest.mark.parametrize("change, counter", [("mtu 1000", "tx_dropped_too_long"), ("down", "tx_dropped_link_down")])
def test_tx_dropped_has_what_the_driver_drops_for_each_stream_too(interactive, change, counter):
    session = interactive(["sink"], "--forward-mode=txonly", "--txpkts=1400", "--txq=2")
    session.ask("start")
    with session.run.network():
        ip("link", "set", "sim0", *change.split())
    wait_for(lambda: session.xstats(0)["tx_errors"] > 100000, "the drops")
    said = session.ask("stop")
    first, second, port, _ = numbers("TX-dropped", said)
    assert first > 0 and second > 0 and first + second == port and f"Port 0: {counter} = " in said, said


def test_packets_left_unsent_are_counted_once(interactive):
    session = interactive(["sink"], "--forward-mode=txonly")
    said = session.ask("port 0 txq 0 stop", "start", "stop")
    assert numbers("TX-dropped", said) == [32, 32] and session.xstats(0)["tx_errors"] == 32
    assert re.findall(r"^Port 0: \w+ = (\d+)", said, re.M) == ["32"]
