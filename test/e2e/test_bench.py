"""millrace-bench works, and the instruction counts of the headline paths hold. Ticks are never judged here."""
import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import BUILD, PREFIX, installed, need, plugin

# Instructions per packet with g++ 12 at -O3. After a deliberate change, record the new counts here.
RECORDED = {"compressed": 45.2, "full": 55.4, "compat-compressed": 45.1, "compat-full": 55.3, "striding": 83.9,
            "stream-compressed": 12.4, "stream-full": 12.6}
TOLERANCE = 1.03


def bench(folder, races, *options, samples=2):
    chosen = [word for race in races for word in ("--only", race)]
    done = subprocess.run([installed("millrace-bench"), "--runs=1", f"--samples={samples}",
                           "--json", folder / "results.json", *chosen, *options], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "results.json").read_text()), done.stdout


def need_the_recorded_build():
    need("valgrind")
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    build_type = next(option["value"] for option in options if option["name"] == "buildtype")
    makers = subprocess.run([need("readelf"), "-p", ".comment", installed("millrace-testpmd")], text=True,
                            capture_output=True).stdout
    if build_type != "release" or ") 12." not in makers or "clang" in makers:
        pytest.skip("the counts are recorded for a release build by g++ 12")
    if " avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs AVX2")


def need_dpdk():
    if not any(PREFIX.glob("lib*/**/race-dpdk")):
        pytest.skip("needs libdpdk-dev")


def test_no_headline_path_has_grown(tmp_path):
    need_the_recorded_build()
    results, _ = bench(tmp_path, RECORDED, "--no-dpdk")
    counts = {race: results[race]["millrace"]["instructions"] for race in RECORDED}
    assert all(counts[race] <= RECORDED[race] * TOLERANCE for race in RECORDED), counts
    assert all(counts[race] >= RECORDED[race] / 1.1 for race in RECORDED), f"record these lower counts: {counts}"


def test_dpdk_is_on_its_fastest_path_and_runs_far_more_instructions(tmp_path):
    need_the_recorded_build()
    need_dpdk()
    races = {"compressed": (125, 2.5), "full": (146, 2.5), "compat-full": (146, 2.5), "stream-full": (96, 7)}
    results, table = bench(tmp_path, races, "--svg", tmp_path / "chart.svg")
    for race, (most, ratio) in races.items():
        ours, theirs = results[race]["millrace"], results[race]["dpdk"]
        assert "Vector SSE; Enhanced MPW" in theirs["paths"]
        assert ratio * ours["instructions"] <= theirs["instructions"] < most
        assert f"{theirs['instructions']:.1f}" in table
    version = subprocess.check_output(["pkg-config", "--modversion", "libdpdk"], text=True).strip()
    assert theirs["dpdk_version"] == version and f"against DPDK {version}" in table
    assert "full completions, fast free" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_the_plugin_runs_far_fewer_instructions_than_dpdks_driver(tmp_path):
    need_the_recorded_build()
    plugin()
    recorded = {"plugin-compressed": 48.5, "plugin-ordinary-free": 58.7}
    results, _ = bench(tmp_path, recorded)
    for race, count in recorded.items():
        ours, theirs = results[race]["millrace"], results[race]["dpdk"]
        assert ours["paths"].startswith("net_millrace") and theirs["paths"].startswith("mlx5_pci")
        assert count / 1.1 <= ours["instructions"] <= min(count * TOLERANCE, theirs["instructions"] / 2)


def test_completions_are_rare_only_where_nobody_waits_for_the_packets(tmp_path):
    races = {"full": 128, "descriptors-256": 32, "clones": 32, "two-pools": 32}  # the second has a smaller pool
    results, _ = bench(tmp_path, races, "--no-dpdk", "--no-instructions")
    if "Vector" not in results["full"]["millrace"]["paths"]:
        pytest.skip("needs AVX2")
    assert {race: round(1 / results[race]["millrace"]["completions"]) for race in races} == pytest.approx(races, abs=2)


@pytest.mark.parametrize("race", ["l3fwd", "openvswitch"])
def test_a_whole_application_is_metered_on_both_drivers(tmp_path, race):
    plugin()
    results, _ = bench(tmp_path, [race, "plugin-empty"], "--no-instructions")
    if race not in results:
        pytest.skip(f"{race} cannot be had")
    metered = [(side["paths"], side["packets"]) for side in results[race].values()]
    assert metered == [("net_millrace", 8192), ("mlx5_pci", 8192)]


@pytest.mark.full
def test_every_race_runs_and_puts_no_more_on_the_bus_than_dpdk(tmp_path):
    need_dpdk()
    results, _ = bench(tmp_path, [], "--no-instructions", samples=16)
    sending = {race: sides for race, sides in results.items() if sides["dpdk"].get("doorbells")}
    assert len(sending) >= 20
    del sending["send-stream"]  # its headers travel in its descriptors
    for race, sides in sending.items():
        for figure in ("doorbells", "completions", "descriptor_bytes"):
            assert sides["millrace"][figure] <= sides["dpdk"][figure] * 1.01 + 0.0001, (race, figure)


@pytest.mark.parametrize("words, complaint", [(["--only", "fastest"], "invalid choice"), (["--runs", "0"], "1 to"),
                                              (["--json", "/nowhere/out.json"], "cannot be written")])
def test_a_bad_option_is_refused_before_anything_runs(words, complaint):
    done = subprocess.run([installed("millrace-bench"), *words], text=True, capture_output=True)
    assert done.returncode == 2 and complaint in done.stderr and not done.stdout
