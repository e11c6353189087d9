"""Short forms of the long runs in test/soak."""
import re
import subprocess

import pytest

from harness import TOP


def soak(*arguments):
    done = subprocess.run([TOP / "test/soak/run.py", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("packets, faults", [(1_500_000, 150), pytest.param(20_000_000, 1000, marks=pytest.mark.full)])
def test_every_frame_and_buffer_is_accounted_for_on_every_model(packets, faults):
    output = soak("conservation", "--packets", packets, "--faults", faults)
    totals = {name: int(count) for count, name in re.findall(r"^ *(\d+) (.+)$", output, re.M)}
    assert totals["packets"] >= packets and totals["faults"] >= faults
    # A run that never came to these would prove little.
    assert {"delivered", "streamed", "rx_queue_down", "rx_rule_drops", "rx_out_of_buffer", "rx_dropped_queue_stopped",
            "tx_dropped_queue_error", "tx_dropped_too_short", "empty_pools", "receive path: Striding",
            "receive path: Scalar Scattered"} <= totals.keys()


def test_a_queue_forwards_past_the_wrap_of_the_cards_24_bit_counts():
    frames = 2**24 + 2**16
    assert soak("wrap", "--packets", frames) == f"{frames} frames arrived in order and left\n"
