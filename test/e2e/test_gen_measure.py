"""millrace-gen measure, on cables whose right answers are known."""
import json
import shlex
from xml.etree import ElementTree

import pytest
from applications import eal
from harness import dpdk_testpmd, installed, pci


def measuring(*words, ports=(0,), lcores=2):
    devices = [word for port in ports for word in ("-a", pci(port))]
    return [installed("millrace-gen"), *eal(lcores), *devices, "--", "measure", *map(str, words)]


@pytest.fixture
def measure(sim, tmp_path):
    """Returns the results for each size."""
    def run(wires, *words, card=(), status=0, **settings):
        options = [word for wire in wires for word in ("--port", wire)]
        running = sim([*options, *card], measuring(*words, "--json", tmp_path / "out.json", ports=range(len(wires)),
                                                   **settings))
        running.finish(status)
        run.output = running.output
        return json.loads((tmp_path / "out.json").read_text())["results"]
    return run


@pytest.mark.parametrize("wires, megabits, sizes, lcores", [
    (["pair:rate=10Mbps,buffer=2KiB", "pair"], 10, "64,512", 2),
    (["loop:rate=50Mbps,buffer=8KiB"], 50, "1518", 3)])
def test_it_finds_the_capacity(measure, wires, megabits, sizes, lcores):
    results = measure(wires, "--size", sizes, "--seconds", 0.3, "--rate", f"{3 * megabits}Mbps", lcores=lcores)
    assert [each["size"] for each in results] == [int(size) for size in sizes.split(",")]
    for result in results:
        assert result["throughput"]["bits_per_second"] == pytest.approx(megabits * 1e6, rel=0.02)
        assert result["limited_by"] == "device" and result["throughput"]["lost"] == 0


def test_from_the_links_rate_and_with_loss_allowed(measure):
    result, = measure(["loop:rate=20Mbps,buffer=2KiB"], "--size", 256, "--seconds", 0.3, "--loss", 10)
    assert result["throughput"]["bits_per_second"] == pytest.approx(20e6 / 0.9, rel=0.02)


@pytest.mark.parametrize("delay, seconds, model", [
    ("5us", 5e-6, "cx6dx"), ("300us", 3e-4, "cx5"), ("20ms", 0.02, "cx7")])
def test_it_finds_the_delay(measure, delay, seconds, model):
    result, = measure([f"pair:delay={delay}", "pair"], "--size", 128, "--seconds", 0.2, "--rate", "5kpps",
                      card=["--model", model])
    latency = result["throughput"]["latency_seconds"]
    assert latency.pop("samples") == 1000 and result["limited_by"] == "--rate"
    assert latency == dict.fromkeys(["least", "median", "99%", "99.9%", "most"], pytest.approx(seconds, rel=0.05))


def test_a_queue_shows_in_the_percentiles(measure):
    """Each frame waits 100 microseconds longer than the one before."""
    result, = measure(["loop:rate=4Mbps,buffer=1MiB"], "--size", 80, "--seconds", 0.1, "--rate", "10kpps")
    expected = {"samples": 1000, "least": 0, "median": 0.0499, "99%": 0.0989, "99.9%": 0.0998, "most": 0.0999}
    assert result["throughput"]["latency_seconds"] == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("fault, figure", [("loss", "lost"), ("corrupt", "corrupt"), ("repeat", "repeated"),
                                           ("reorder", "reordered")])
def test_each_fault_is_counted_apart(measure, fault, figure):
    result, = measure([f"loop:{fault}=2%"], "--size", 200, "--seconds", 0.2, "--rate", "5kpps", "--loss", 5)
    counts = {name: result["throughput"][name] for name in ("lost", "corrupt", "repeated", "reordered")}
    assert counts.pop(figure) == pytest.approx(20, abs=1) and set(counts.values()) == {0}


def test_loss_in_our_own_receiver_is_not_the_devices(measure):
    result, = measure(["pair", "pair"], "--size", 64, "--seconds", 0.2, "--rate", "5kpps",
                      card=["--fault", "rx-discard@10,every=10,port=1"])
    assert (result["throughput"]["lost"], result["limited_by"]) == (0, "--rate")
    assert result["throughput"]["missed_by_our_receiver"] == 100 and "missed by our own receiver" in measure.output


@pytest.mark.parametrize("wires, options, words", [
    (["sink"], [], "no frame of 64 bytes came back"), (["loop:loss=5%"], ["--rate", "5kpps"], "no rate passed"),
    (["loop"], [], "the device may be faster")])
def test_no_true_answer_is_a_failure(measure, wires, options, words):
    measure(wires, "--size", 64, "--seconds", 0.1, *options, status=1)
    assert words in measure.output


def test_without_devx_there_is_throughput_and_no_latency(measure):
    result, = measure(["loop"], "--size", 64, "--seconds", 0.1, "--rate", "1kpps", card=["--deny", "devx"], status=None)
    assert result["trials"][0]["good"] == 100 and result["trials"][0]["latency_seconds"] is None
    assert "Latency was not measured" in measure.output


def test_the_chart_has_every_size(measure, tmp_path):
    measure(["loop:delay=70us"], "--seconds", 0.05, "--rate", "2kpps", "--svg", tmp_path / "chart.svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "chart.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert [texts.count(f"{size} bytes") for size in (64, 128, 256, 512, 1024, 1280, 1518)] == [2] * 7
    assert texts.count("2.00 kpps") == 7 and texts.count("70.00 us") >= 7


def test_ctrl_c_keeps_the_sizes_that_are_done(sim, tmp_path):
    running = sim(["--port", "loop"], measuring("--seconds", 1, "--rate", "2kpps", "--json", tmp_path / "out.json"))
    running.wait_for_output("passed")
    running.interrupt(1)
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert results[0]["throughput"]["good"] == 2000 and results[-1]["limited_by"] == "interrupt"


def test_dpdks_testpmd_is_the_device(sim, tmp_path):
    """The slow cable comes before it, where frames have the exact times that the card gave them."""
    device = dpdk_testpmd("--rxd=4096", "--txd=4096", "--total-num-mbufs=20000", "-i", "-a", ports=0,
                          eal=["-a", pci(1), "-a", pci(2)])
    tester = measuring("--size", 512, "--seconds", 0.3, "--rate", "60Mbps", "--json", tmp_path / "out.json",
                       ports=(0, 3))
    running = sim(["--port", "pair:rate=20Mbps,buffer=2KiB", *["--port", "pair"] * 3],
                  ["bash", "-o", "pipefail", "-c", f"{{ read go; {shlex.join(tester)} >&2; }} | {shlex.join(device)}"])
    running.wait_for_output("testpmd> ")
    running.type("go")
    running.finish()
    best = json.loads((tmp_path / "out.json").read_text())["results"][0]["throughput"]
    assert best["bits_per_second"] == pytest.approx(20e6, rel=0.02) and best["latency_seconds"]["least"] > 0
