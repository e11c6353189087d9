"""Programs that we did not write, unmodified, on the simulated card. If one trips a check, suspect the check."""
import pytest

from harness import MODELS, STRICT, dpdk_testpmd, numbered_frame

MODES = ["", "dv_flow_en=0", "rx_vec_en=0", "mprq_en=1,rxqs_min_mprq=1"]


@pytest.mark.parametrize("devargs", MODES)
@pytest.mark.parametrize("model", MODELS)
def test_dpdk_forwards(sim, tap, model, devargs):
    run = sim(["--model", model, "--port", tap.wire, *STRICT], dpdk_testpmd(devargs=devargs))
    run.wait_for_output("Press enter")
    tap.wait_until_forwarding()
    frames = [numbered_frame(n, 60 + n * 7 % 1455) for n in range(1500)]
    assert tap.exchange(frames) == frames
    report = run.finish()
    assert report["objects_alive"] == {}
    assert report["ports"][0]["compressed_completions"] > 0
