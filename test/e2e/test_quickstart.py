"""usertools/quickstart.sh, as a newcomer runs it."""

import struct
import sys
from pathlib import Path

import pytest
from harness import PREFIX, TOP, numbered_frame, unsanitized, write_pcap
from host import assert_refused, run

SCRIPT = TOP / "usertools/quickstart.sh"


def forward(*capture):
    """The part after the build."""
    return run(sys.executable, "-B", SCRIPT.with_name("quickstart_forward.py"), PREFIX / "bin", *capture)


@pytest.mark.full
@unsanitized("the test builds a plain copy of its own")
def test_it_builds_from_nothing_and_forwards(tmp_path):
    result = run(SCRIPT, MILLRACE_BUILD=str(tmp_path / "a build"), timeout=3600)
    assert result.returncode == 0 and "Forwarded 1000000 of 1000000 frames" in result.stdout, result


def test_generated_traffic_is_forwarded_with_statistics():
    result = forward()
    assert result.returncode == 0 and "Forwarded 1000000 of 1000000 frames" in result.stdout, result
    assert "TX-packets: 1000000 " in result.stdout and "NIC statistics" not in result.stdout


@pytest.mark.parametrize("name", ["plain.pcap", "a b,out=c.pcap"])
def test_a_capture_is_forwarded_with_its_jumbo_frames_and_the_rest_accounted_for(tmp_path, name):
    frames = [numbered_frame(0, length) for length in (14, 60, 9997, 1514, 1518, 9996, 64)]
    result = forward(write_pcap(tmp_path / name, frames))
    assert result.returncode == 0 and "Forwarded 6 of 7 frames" in result.stdout, result
    assert "1 cannot pass" in result.stdout


@pytest.mark.parametrize(
    "damage, words",
    [
        (lambda data: b"not a capture at all, just some text", "give a pcap or pcapng file"),
        (lambda data: data[:20] + struct.pack("<I", 113) + data[24:], "Linux cooked"),
        (lambda data: data[:36] + struct.pack("<I", 99) + data[40:], "only the start of frame 1"),
        (lambda data: data[:-1], "damaged after frame 1"),
        (lambda data: data[:24], "no frames"),
    ],
    ids=["text", "cooked", "snapped", "cut off", "empty"],
)
def test_a_bad_capture_is_refused_by_its_fault(tmp_path, damage, words):
    capture = Path(write_pcap(tmp_path / "in.pcap", [numbered_frame(0), numbered_frame(1)]))
    capture.write_bytes(damage(capture.read_bytes()))
    assert_refused(forward(capture), words)


def test_bad_arguments_are_refused_before_the_build(tmp_path):
    for arguments, words in (([tmp_path / "none"], "not a file"), (["-x"], "unknown option"), ([1, 2], "at most")):
        assert_refused(run(SCRIPT, *arguments, MILLRACE_BUILD=str(tmp_path / "build")), words)
    assert not (tmp_path / "build").exists()
