"""What was written for the release still builds and runs: its examples, and the snippets of its manual."""
import re
import shutil

import pytest
from applications import build, check_forwards, eal, flags, run
from harness import STRICT, TOP

RELEASE = "af53947"
# What the snippets take for granted.
SURROUNDINGS = """
extern int argc;
extern char** argv;
extern unsigned queue;
extern millrace::Eal eal;
extern millrace::PacketPool pool;
extern millrace::Devices devices;
extern millrace::Port port, left, right;
extern std::span<std::byte> buffers;
void use(const auto&...) {}
"""
INCLUDE = re.compile(r"^#include.*\n", re.MULTILINE)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    try:
        assert shutil.which("git")
        run("git", "-C", TOP, "archive", "-o", folder / "files.tar", RELEASE, "README.md", "doc", "app/examples")
    except AssertionError:
        pytest.skip("needs git, and a checkout with its history")
    run("tar", "-xf", "files.tar", cwd=folder)
    return folder


@pytest.mark.parametrize("when", ["then", "now"])
def test_the_snippets_compile(when, request, tmp_path):
    top = request.getfixturevalue("release") if when == "then" else TOP
    snippets = [(page, code) for page in [top / "README.md", *sorted(top.glob("doc/*.md"))]
                for code in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.S)]
    assert len(snippets) > 5
    text = "#include <millrace/millrace.hpp>\n" + "".join(INCLUDE.findall("".join(code for _, code in snippets)))
    text += SURROUNDINGS
    for number, (page, code) in enumerate(snippets):
        text += f'#line 1 "{page.name}"\nvoid snippet{number}() {{\n{INCLUDE.sub("", code)}}}\n'
    (tmp_path / "snippets.cpp").write_text(text)
    run("c++", "-std=c++20", "-fsyntax-only", tmp_path / "snippets.cpp", *flags("millrace"))


@pytest.mark.parametrize("example, lcores, change", [
    ("forward", 2, bytes),
    pytest.param("pipeline", 3, lambda old: old[6:12] + old[:6] + old[12:], marks=pytest.mark.full)])
def test_an_example_forwards(release, tmp_path, example, lcores, change):
    program = build(release / f"app/examples/{example}.cpp", tmp_path / example, "millrace")
    check_forwards(program, tmp_path, lcores=lcores, change=change)


@pytest.mark.full
@pytest.mark.parametrize("example, arguments, words", [("direct_queues", ["--", 100], "100 frames sent and received"),
                                                       ("rss_counter", [], "queue 0: 0 packets"),
                                                       ("stream_receiver", [], "0 packets, 0 dropped")])
def test_an_example_runs_on_the_card(release, tmp_path, sim, example, arguments, words):
    program = build(release / f"app/examples/{example}.cpp", tmp_path / example, "millrace")
    running = sim(STRICT, [program, *eal(2), *arguments])
    running.wait_for_output(words)
    assert (running.finish() if arguments else running.interrupt())["objects_alive"] == {}
