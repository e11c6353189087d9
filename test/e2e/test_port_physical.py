"""The way to a card's own ports, tried on simulated ones by running pytest itself inside millrace-sim."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from harness import installed, need
from host import run
from port_rig import SIMULATED_PORTS, simulated_only

pytestmark = simulated_only("standing in for physical ports")
HERE = Path(__file__).parent


def run_tests(*selection, first="true", ports=",".join(SIMULATED_PORTS)):
    command = shlex.join(map(str, [sys.executable, "-m", "pytest", "-q", "-rs", *selection]))
    return run(installed("millrace-sim"), "--", "sh", "-c", f"{first} && {command}", MILLRACE_TEST_PORTS=ports)


def test_named_ports_run_the_tests_and_skip_those_that_inject_faults():
    result = run_tests(HERE / "test_port_events.py", "-k", "far_ends or removed")
    assert result.returncode == 0, result.stdout
    assert "2 passed, 2 skipped" in result.stdout and "for fault injection" in result.stdout


@pytest.mark.full
def test_every_test_that_claims_to_run_on_physical_ports_does():
    result = run_tests(*HERE.glob("test_port_*.py"), "-m", "not full")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("setting, words", [
    ({"first": "ip address add 192.0.2.1/24 dev sim1"}, "(sim1) has the address 192.0.2.1"),
    ({"first": "ip link set sim0 up && ip route add 192.0.2.0/24 dev sim0 table 7"}, "a route to 192.0.2.0/24"),
    pytest.param({"first": "ip link add joined type bridge && ip link set sim0 master joined"}, "joined as its master",
                 marks=pytest.mark.full),
    pytest.param({"ports": SIMULATED_PORTS[0]}, "give two PCI addresses", marks=pytest.mark.full),
    pytest.param({"ports": "c0de:00:00.0,c0de:00:00.5"}, "no PCI device c0de:00:00.5", marks=pytest.mark.full),
])
def test_a_port_that_the_host_uses_is_refused(setting, words):
    result = run_tests(HERE / "test_port_events.py", **setting)
    assert result.returncode == 2 and words in result.stdout + result.stderr and "passed" not in result.stdout


def card_report(path, first="true"):
    command = [sys.executable, "-B", HERE.parent / "support/card_report.py", *SIMULATED_PORTS, "--out", path,
               *"--tests far_ends --rounds 1 --size 512 --seconds 0.3 --rate 30Mbps".split()]
    return run(installed("millrace-sim"), "--port", "pair:rate=10Mbps,buffer=1KiB", "--port", "pair", "--",
               "sh", "-c", f"{first} && {shlex.join(map(str, command))}")


def test_the_owners_report_has_the_tests_and_every_race(tmp_path):
    need("dpdk-testpmd")
    result = card_report(tmp_path / "report")
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads((tmp_path / "report").read_text())
    assert [case["outcome"] for case in report["tests"]] == ["passed"] * 2 and "firmware" in report["check"]
    assert ["rx_queue_down" in each["output"] for each in report["races"]] == [True, False, False, False]
    for each in report["races"]:
        assert each["measure"]["results"][0]["throughput"]["bits_per_second"] == pytest.approx(10e6, rel=0.02)
    assert "\n".join(report["summary"]) in result.stdout and len(report["summary"]) == 5


def test_no_race_is_run_on_a_port_that_the_host_uses(tmp_path):
    result = card_report(tmp_path / "report", "ip address add 192.0.2.1/24 dev sim1")
    assert result.returncode == 1 and "== " not in result.stdout and not (tmp_path / "report").exists()
