#!/usr/bin/python3
"""Plants each bug of bugs.toml in a scratch copy of the source, and says which of the driver's tests catches it."""
import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[1]
COPY = TOP / os.environ.get("MILLRACE_BUILD", "build") / "planted"
BUILD = COPY / "build"
DRIVER = "drivers/mlx5"
PATIENCE = 300  # seconds, after which a suite counts as hung

LAUNCHER = "app/sim/millrace-sim"
AGENT = "test/ethdev/port-agent"
STREAM = "test/mlx5/stream/test-mlx5-stream"
STEPPED = "test/mlx5/test-mlx5-stepped"
# Each suite and the program in it that holds the driver, the quickest first. The unit tests have their meson names.
SUITES = {
    "mlx5-prm": "test/mlx5/test-mlx5-prm",
    "mlx5-datapath": "test/mlx5/datapath/test-mlx5-datapath",
    "mlx5-stepped-cx7": STEPPED,
    "mlx5-stepped-cx4lx-verbs": STEPPED,
    "test_flow.py::test_the_library": "test/flow/flow_test",
    "test_streams.py::test_the_interface": STREAM,
    "test_streams.py::test_every_mode_is_exact_over_many_laps": STREAM,
    "test_port_send.py": AGENT,
    "test_port_receive.py": AGENT,
    "test_port_control.py": AGENT,
    "test_port_events.py": AGENT,
    "test_port_sharing.py": AGENT,
}


def must(*command):
    result = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}\nplant.py: failed: {' '.join(map(str, command))}")
    return result.stdout


def prepare_copy():
    """Copies only what differs, so that a second run rebuilds little, and mends what an interrupted one left."""
    folders = [TOP / name for name in ("app", "doc", "drivers", "lib", "packaging", "test", "usertools")]
    for source in [*TOP.glob("meson*"), *(path for folder in folders for path in folder.rglob("*"))]:
        copy = COPY / source.relative_to(TOP)
        if source.is_file() and not (copy.exists() and copy.read_bytes() == source.read_bytes()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    if not (BUILD / "build.ninja").exists():
        must("meson", "setup", BUILD, COPY, "-Dpkgconfig.relocatable=true", "-Dtests=true", "-Dwerror=true")
        (BUILD / "bin").mkdir()  # of an installation, these suites need only the launcher
        (BUILD / "bin/millrace-sim").symlink_to(BUILD / LAUNCHER)
    must("ninja", "-C", BUILD, LAUNCHER, *SUITES.values())


@contextlib.contextmanager
def planted(bug):
    path = COPY / DRIVER / bug["file"]
    text, dates = path.read_text(), path.stat()

    def write(new):
        path.write_text(new)
        if "users" not in bug:
            return
        os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
        for user in bug["users"]:
            os.utime(COPY / DRIVER / user)

    write(text.replace(bug["right"], bug["wrong"]))
    try:
        yield
    finally:
        write(text)


def run_to_the_end(command, folder):
    """Returns whether it passed, and its output."""
    environment = {**os.environ, "MILLRACE_BUILD": str(BUILD), "MILLRACE_PREFIX": str(BUILD)}
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, errors="replace", start_new_session=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            output = process.communicate(timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output = process.communicate()[0]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode == 0, output


def first_failure(suite, word=""):
    """Runs the tests whose names have `word`. Returns None, or the name of the first to fail, crash or hang."""
    must("ninja", "-C", BUILD, SUITES[suite])
    if ".py" in suite:
        command = [sys.executable, "-m", "pytest", "-xv", "--tb=no", "-m", "not full", "-k", word, f"e2e/{suite}"]
        passed, output = run_to_the_end(command, COPY / "test")
        started = re.findall(r"^e2e/\S+::(\w+)", output, re.MULTILINE)
    else:
        tests = json.loads((BUILD / "meson-info/intro-tests.json").read_text())
        passed, output = run_to_the_end([*next(test["cmd"] for test in tests if test["name"] == suite), word], BUILD)
        started = re.findall(r"Test: (\w+)", output.partition("FAILED")[0])
    if not started:
        sys.exit(f"{output}\nplant.py: {suite} ran no test for '{word}'")
    return None if passed else started[-1]


def catcher_of(bug):
    with planted(bug):
        for suite, *word in [bug["likeliest"].split(), *([suite] for suite in SUITES)]:
            if test := first_failure(suite, *word):
                return suite, test
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="plant only the bugs that have one of these in their name")
    parser.add_argument("--check", action="store_true", help="only check that each bug still fits the source")
    options = parser.parse_args()
    bugs = tomllib.loads((HERE / "bugs.toml").read_text())
    for word in options.words:
        if not any(word in name for name in bugs):
            parser.error(f"no bug in {HERE / 'bugs.toml'} has '{word}' in its name")
    bugs = {name: bug for name, bug in bugs.items() if any(word in name for word in options.words or [""])}
    misfits = [name for name, bug in bugs.items()
               if not all((TOP / DRIVER / file).exists() for file in [bug["file"], *bug.get("users", [])])
               or (TOP / DRIVER / bug["file"]).read_text().count(bug["right"]) != 1]
    if misfits:
        sys.exit(f"plant.py: these no longer fit the source; correct them in bugs.toml: {', '.join(misfits)}")
    if options.check:
        return

    prepare_copy()
    catchers = {}
    for name, bug in bugs.items():
        catchers[name] = catcher_of(bug)
        suite, test = catchers[name] or ("", "")
        print(f"{name}: {test}, in {suite.partition(':')[0]}" if test else f"{name}: SURVIVED", flush=True)
    for suite, test in sorted(set(filter(None, catchers.values()))):
        if first_failure(suite, test):
            sys.exit(f"plant.py: {test} in {suite} fails with no bug planted, so it proves nothing")
    survivors = list(catchers.values()).count(None)
    print(f"{len(bugs) - survivors} of {len(bugs)} bugs were caught")
    sys.exit(1 if survivors else 0)


if __name__ == "__main__":
    main()
