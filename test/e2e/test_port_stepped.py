"""test/mlx5/card_*_test.cpp on the cards that the unit tests leave out."""

import pytest
from harness import BUILD, launcher
from host import run
from port_rig import on_cards, simulated_only

pytestmark = [pytest.mark.full, simulated_only("stepping by hand")]


def run_stepped(options, *selection, **environment):
    result = run(*launcher(*options, "--manual", "--port", "keep"),
                 BUILD / "test/mlx5/test-mlx5-stepped", *selection, **environment)
    assert result.returncode == 0, result.stdout + result.stderr


@on_cards()
def test_every_order_of_events(card):
    run_stepped(["--model", card.model, "--doorbells", "exact", "--awkward", "2", *["--deny", "devx"] * card.verbs])


def test_arming_works_past_the_wrap_of_the_cards_24_bit_index():
    run_stepped(["--doorbells", "exact"], "arming", MILLRACE_TEST_FRAMES=str(2**24 + 2000))
