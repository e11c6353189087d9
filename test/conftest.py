"""In a build with AddressSanitizer, a report from any process fails the test that started it."""

import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
from harness import SANITIZERS  # noqa: E402

# A card built with AddressSanitizer brings it into every program. These free little at exit, or crash on purpose.
OTHERS_PROGRAMS = ["python3", "python3.11", "sh", "bash", "dpdk-testpmd", "race-dpdk", "routines-dpdk"]


@pytest.fixture(scope="session")
def sanitizer_reports():
    """The folder that they go to. On standard error they would be lost whenever a test expects a failure."""
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        folder.chmod(0o1777)  # some tests change user
        for program in OTHERS_PROGRAMS:
            (folder / f"{program}.options").write_text("detect_leaks=0 handle_segv=0")
        # Of UndefinedBehaviorSanitizer's report, GCC writes only the summary to the file.
        for variable, options in (("ASAN_OPTIONS", f"include_if_exists={folder}/%b.options"),
                                  ("UBSAN_OPTIONS", "print_summary=1")):
            patch.setenv(variable, f"{os.environ.get(variable, '')}:log_path={folder}/report:log_exe_name=1:{options}")
        yield folder


@pytest.fixture(autouse=bool(SANITIZERS))
def no_sanitizer_report(sanitizer_reports):
    yield
    reports = {path: path.read_text(errors="replace") for path in sanitizer_reports.glob("report.*")}
    for path in reports:
        path.unlink()
    if reports:
        pytest.fail("\n".join(f"{path.name}:\n{text}" for path, text in reports.items()), pytrace=False)
