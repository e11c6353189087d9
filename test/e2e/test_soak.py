"""Short forms of the long runs in test/soak."""
import re
import subprocess

import pytest

from harness import TOP, plugin


def soak(*arguments):
    done = subprocess.run([TOP / "test/soak/run.py", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def totals_in(output):
    return {name: int(count) for count, name in re.findall(r"^ *(\d+) (.+)$", output, re.M)}


@pytest.mark.parametrize("packets, faults", [(1_500_000, 150), pytest.param(20_000_000, 1000, marks=pytest.mark.full)])
def test_every_frame_and_buffer_is_accounted_for_on_every_model(packets, faults):
    totals = totals_in(soak("conservation", "--packets", packets, "--faults", faults))
    assert totals["packets"] >= packets and totals["faults"] >= faults
    # A run that never came to these would prove little.
    assert {"delivered", "streamed", "rx_queue_down", "rx_rule_drops", "rx_out_of_buffer", "rx_dropped_queue_stopped",
            "tx_dropped_queue_error", "tx_dropped_too_short", "empty_pools", "receive path: Striding",
            "receive path: Scalar Scattered", "receive path: Scalar Split", "sent by a stream"} <= totals.keys()
    assert any("Shared" in name for name in totals) and any("TXPP" in name for name in totals)


@pytest.mark.parametrize("packets, faults", [(600_000, 60), pytest.param(10_000_000, 500, marks=pytest.mark.full)])
def test_and_so_it_is_through_the_plugin(packets, faults):
    totals = totals_in(soak("conservation", "--packets", packets, "--faults", faults, "--plugin", plugin()))
    assert totals["packets"] >= packets and totals["faults"] >= faults
    assert {"delivered through the plug-in", "plug-in path: Striding", "plug-in path: Scalar Scattered",
            *(f"plug-in pool kind {kind}" for kind in range(4))} <= totals.keys()


def test_a_queue_forwards_past_the_wrap_of_the_cards_24_bit_counts():
    frames = 2**24 + 2**16
    assert soak("wrap", "--packets", frames) == f"{frames} frames arrived in order and left\n"
