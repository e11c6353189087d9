"""test/failures: each request of start-up and reconfiguration refused in turn, a removed card, and misused buffers."""
import pytest
from harness import BUILD, installed
from host import run

PROGRAM = BUILD / "test/failures/test-failures"
STEPPED = ["--manual", "--port", "keep"]
full = pytest.mark.full


def check(card, verbs, tests, **environment):
    environment |= {"WITHOUT_DEVX": "1"} if verbs else {}
    result = run(installed("millrace-sim"), *card, *["--deny", "devx"] * verbs, "--", PROGRAM, tests, timeout=1800,
                 **environment)
    print(result.stdout)
    assert result.returncode == 0, result.stderr


backends = pytest.mark.parametrize("verbs", [False, True], ids=["devx", "verbs"])


@backends
@pytest.mark.parametrize("interface", ["cpp", "rte"])
@pytest.mark.parametrize("kinds", ["command,registration,eal", pytest.param("heap", marks=full),
                                   pytest.param("kernel", marks=full)])
def test_each_refusal_is_clear_leaks_nothing_and_allows_a_retry(kinds, interface, verbs):
    check(STEPPED, verbs, f"{interface}_", REFUSE=kinds)


@backends
@pytest.mark.parametrize("path, frames", [("", 3001), (",mprq_en=1,rxqs_min_mprq=1", 777),
                                          pytest.param(",rx_vec_en=0,tx_vec_en=0", 50000, marks=full)])
@pytest.mark.removes_card
def test_a_removal_under_load_gives_an_event_and_a_clean_close(verbs, path, frames):
    check(["--port", "gen:flows=64"], verbs, "removal_", REMOVE_AT=str(frames), DEVICE_ARGUMENTS=path)


def test_checked_pools_catch_double_frees_and_foreign_buffers():
    check(STEPPED, False, "misuse_")
