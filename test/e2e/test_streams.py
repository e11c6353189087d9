"""Stream rings and direct queues, and their examples, on each model of the simulated card."""
import struct

import pytest
from harness import BUILD, EVERY_FRAME, MODELS, STRICT, pci, simulated_kernel_only
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

EAL = ["--no-huge", "--no-telemetry"]
FILLERS = ["--fault", "filler@50,every=97"]
VERBS = ["--deny", "devx"]


def run_tests(sim, card, *names):
    run = sim(["--manual", "--port", "sink", *card],
              [*EVERY_FRAME, BUILD / "test/mlx5/stream/test-mlx5-stream", *names])
    report = run.finish()
    assert report["objects_alive"] == {}
    return report["ports"][0]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize("model, compress, extra", [
    ("cx4lx", "mixed", []), ("cx5", "never", []), ("cx6dx", "always,wrap,errors", []), ("cx7", "mixed", STRICT),
    ("cx6dx", "always,errors", VERBS), full("cx4lx", "mixed,wrap", VERBS), full("cx5", "always", STRICT),
    full("cx7", "never", VERBS + STRICT)])
def test_every_mode_is_exact_over_many_laps(sim, model, compress, extra):
    port = run_tests(sim, ["--model", model, "--compress", compress, *FILLERS, *extra], "laps_")
    assert port["fillers"] > 0 and port["drops"]["out_of_buffer"] > 0
    assert (port["compressed_completions"] > 0) == (compress != "never")


@pytest.mark.parametrize("card", [["--model", "cx4lx"], ["--model", "cx7"], VERBS, full(["--model", "cx5"]), full([])])
def test_the_interface(sim, card):
    assert run_tests(sim, [*STRICT, *card], "ring_", "rings_", "direct_")["delivered"] > 0


@pytest.mark.parametrize("name", ["over_4_gib_split", full("over_4_gib_padded"), full("over_4_gib_jumbo"),
                                  full("more_strides_than_completions")])
@simulated_kernel_only("more memory than a guest has")
def test_very_large_rings(sim, name):
    assert run_tests(sim, [], f"alone_{name}")["delivered"] > 100


@pytest.mark.parametrize("card", [[], VERBS, full(["--model", "cx4lx", "--port", "loop"]),
                                  *(full(["--model", model, *VERBS]) for model in MODELS)])
def test_the_direct_example_wraps_its_16_bit_indices(sim, card):
    run = sim([*STRICT, *card], [BUILD / "app/examples/direct_queues", *EAL, "--", 66000])
    report = run.finish()
    assert "66000 frames sent and received" in run.output
    assert report["ports"][0]["tx_frames"] == report["ports"][-1]["delivered"] == 66000
    assert report["objects_alive"] == {}


def test_the_receiver_example_adds_up_its_samples(sim, tap):
    run = sim(["--port", tap.wire], [BUILD / "app/examples/stream_receiver", *EAL, "-a", pci(0)])
    run.wait_for_output("Listening")
    head = Ether(src="02:00:00:00:01:00", dst="02:00:00:00:00:01") / IP(src="10.0.0.1", dst="10.0.0.2")
    tap.send(*(head / UDP(dport=9999) / (b"\xff" * 8 + struct.pack("<H", n) * 512) for n in range(100)))
    run.wait_for_output("100 packets, 0 dropped, sum 2534400")
    run.interrupt()
