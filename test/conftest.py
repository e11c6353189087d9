"""In a build with AddressSanitizer, a report from any process fails the test that started it."""

import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
from harness import SANITIZERS  # noqa: E402


def others_programs():
    """A card built with AddressSanitizer brings it into these too. Their leaks and crashes are not ours."""
    names = {path.name for folder in [*os.get_exec_path(), "/usr/sbin"] for path in Path(folder).glob("*")}
    names |= {"race-dpdk", "routines-dpdk", "ovs-vswitchd-dpdk"}
    return {name for name in names if not name.startswith("millrace")}


@pytest.fixture(scope="session")
def sanitizer_reports():
    """The folder that they go to. On standard error they would be lost whenever a test expects a failure."""
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        folder.chmod(0o1777)  # some tests change user
        # With replace_str alone, the runtime complains of the other three in the program's own output.
        lenient = "detect_leaks=0 handle_segv=0 replace_str=0 intercept_strlen=0 intercept_strchr=0 intercept_strndup=0"
        for program in others_programs():
            (folder / f"{program}.options").write_text(lenient)
        # Of UndefinedBehaviorSanitizer's report, GCC writes only the summary to the file.
        for variable, options in (("ASAN_OPTIONS", f"include_if_exists={folder}/%b.options"),
                                  ("UBSAN_OPTIONS", "print_summary=1")):
            patch.setenv(variable, f"{os.environ.get(variable, '')}:log_path={folder}/report:log_exe_name=1:{options}")
        yield folder


@pytest.fixture(autouse=bool(SANITIZERS))
def no_sanitizer_report(sanitizer_reports, request, monkeypatch):
    if request.node.get_closest_marker("removes_card"):
        # libmlx5 does not free its record of a DevX object that the kernel has already taken back.
        (sanitizer_reports / "excused").write_text("leak:libmlx5.so\n")
        monkeypatch.setenv("LSAN_OPTIONS", f"suppressions={sanitizer_reports}/excused:print_suppressions=0")
    yield
    reports = {path: path.read_text(errors="replace") for path in sanitizer_reports.glob("report.*")}
    for path in reports:
        path.unlink()
    if reports:
        pytest.fail("\n".join(f"{path.name}:\n{text}" for path, text in reports.items()), pytrace=False)
