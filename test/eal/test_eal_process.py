"""The EAL as a process: its command line, and real huge pages."""

import contextlib
import os
import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, need, unsanitized, wait_for
from host import add_pages, assert_refused, page_count, page_settings_restored, require, run


@pytest.fixture
def app():
    return BUILD / "test/eal/eal-user"


@pytest.fixture
def pages():
    with page_settings_restored():
        add_pages(256)
        yield


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def blocks_of(process):
    """For each block that the application holds: its page size in kB, and its NUMA policy."""
    ready, _, *addresses = process.stdout.readline().split()
    assert ready == "ready"
    mappings = [line.split() for line in Path(f"/proc/{process.pid}/numa_maps").read_text().splitlines()]
    holders = [[each for each in mappings if int(each[0], 16) <= int(address, 16)][-1] for address in addresses]
    return [(int(each[-1].removeprefix("kernelpagesize_kB=")), each[1].split(":")[0]) for each in holders]


def huge_megabytes(process):
    return int(re.search(r"HugetlbPages:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10


def in_own_mounts(script, *command):
    require("unshare", "--mount", "true")
    return "unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh", *command


def test_help_and_version(app):
    result = run(app, "--help")
    assert result.returncode == 0 and "ready" not in result.stdout
    assert "-a, --allow" in result.stdout and re.search(r"--iova-mode .* no effect", result.stdout)
    assert re.fullmatch(r"Millrace \d+\.\d+\.\d+\n", run(app, "--version").stdout)
    result = run(app, "-v")
    assert "EAL: Millrace" in result.stderr and "ready" in result.stdout


def test_it_runs_on_one_cpu(app):
    cpu = max(os.sched_getaffinity(0))
    assert run("taskset", "-c", cpu, app).stdout == "ready 1\n"
    assert run("taskset", "-c", cpu, app, f"--lcores=(0-1023)@{cpu}").stdout == "ready 1024\n"
    assert_refused(run(app, "--lcores=0@8191"), "cannot run on CPU 8191")


def test_log_levels_reach_their_component_only(app):
    assert "runs on CPU" in run(app, "--log-level=lib.eal:debug").stderr
    assert run(app, "--log-level=pmd,8").stderr == ""


def test_pages_are_used_without_a_mount_and_only_as_needed(app, pages):
    with started(*in_own_mounts("umount -a -t hugetlbfs", app, "-m", "256", "--", "1", "1", "5")) as process:
        assert blocks_of(process) == [(2048, "bind")] * 3
        assert huge_megabytes(process) == 8
    assert run(app, "--", "1").stderr == ""


@unsanitized("valgrind cannot run such a program")
def test_both_kinds_of_page_work_under_valgrind(app, pages):
    for options in ([], ["--no-huge"]):
        result = run(need("valgrind"), "--tool=none", app, *options, "--", "1", "5")
        assert result.returncode == 0 and "ready" in result.stdout, result


def test_no_huge_leaves_them_alone(app, pages):
    with started(app, "--no-huge", "--", "4") as process:
        assert blocks_of(process)[0][1] == "prefer"
        assert huge_megabytes(process) == 0


def test_an_ordinary_user_needs_no_rights_for_them(app, pages):
    with open(app, "rb") as program:  # the build folder may be closed to that user
        command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", f"/proc/self/fd/{program.fileno()}"]
        command += ["--log-level=8", "--", "2"]
        result = subprocess.run(command, pass_fds=[program.fileno()], input="", capture_output=True, text=True)
    assert result.returncode == 0 and "took 1 huge pages of 2M" in result.stderr, result


def test_too_few_pages_is_an_error_with_figures(app, pages):
    result = run(app, "--", 1 << 24)
    assert_refused(result, "16777216 MB of huge pages are needed on node", "in 2M pages on node", "millrace-hugepages")
    assert ("1G pages" in result.stderr) == (page_count("nr", "1GB") > 0)


def test_pages_made_on_demand_are_used(app, pages):
    run("hugeadm", "--pool-pages-max", "2MB:+512")
    size = 2 * (page_count("free") + 8)
    if size > 2048:
        pytest.skip("this host's own pool is too large to fill")
    with started(app, "--", str(size)) as process:
        assert blocks_of(process) == [(2048, "bind")]
        assert page_count("surplus") > 0


def test_a_kill_at_any_point_gives_every_page_back(app, pages, tmp_path):
    require("unshare", "--mount", "true")
    free = page_count("free")
    mounted = in_own_mounts(f"mount -t hugetlbfs -o pagesize=2M none {shlex.quote(str(tmp_path))}", "cat")
    with started(*mounted) as holder:
        wait_for(lambda: f"{tmp_path.name} hugetlbfs" in Path(f"/proc/{holder.pid}/mounts").read_text(), "the mount")
        for options in ([], ["--huge-dir", f"/proc/{holder.pid}/root{tmp_path}"]):
            for milliseconds in (0, 1, 2, 4, 8, 16, 32):
                with started(app, *options, "--", *["16"] * 4):
                    time.sleep(milliseconds / 1000)
            wait_for(lambda: page_count("free") >= free, "the pages to come back")
            assert run(app, *options, "--", "64").returncode == 0


def test_a_mount_made_by_hugeadm_is_used_and_left_empty(app, pages):
    folder = "/var/lib/hugetlbfs/pagesize-2MB"
    script = "mount -t tmpfs none /var/lib; hugeadm --create-mounts"
    with started(*in_own_mounts(script, app, "--huge-dir", folder, "--", "3")) as process:
        assert blocks_of(process) == [(2048, "bind")]
        assert folder in Path(f"/proc/{process.pid}/maps").read_text()
        assert os.listdir(f"/proc/{process.pid}/root{folder}") == []


def test_a_mount_that_is_too_small_is_an_error_and_no_sigbus(app, pages):
    script = "mount -t hugetlbfs -o pagesize=2M,size=4M none /mnt"
    assert_refused(run(*in_own_mounts(script, app, "--huge-dir=/mnt", "--", "6")), "6 MB", "size of the mount")


def test_gigabyte_pages_serve_large_blocks_and_share_their_tail(app, pages):
    add_pages(2, "1GB")
    with started(app, "--", "1", "1025", "100") as process:
        assert blocks_of(process) == [(2048, "bind"), (1048576, "bind"), (1048576, "bind")]
        assert huge_megabytes(process) == 2050
    script = "mount -t hugetlbfs -o pagesize=1G none /mnt"
    with started(*in_own_mounts(script, app, "--huge-dir=/mnt", "-m", "16", "--", "1")) as process:
        assert blocks_of(process) == [(1048576, "bind")]
