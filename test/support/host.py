"""Running programs, and borrowing the host's huge pages."""

import contextlib
import fcntl
import os
import subprocess
from pathlib import Path

import pytest

POOLS = Path("/sys/kernel/mm/hugepages")
KILOBYTES = {"2MB": 2048, "1GB": 1048576}


def run(*command, timeout=300, **environment):
    return subprocess.run(
        list(map(str, command)),
        env=dict(os.environ, **environment),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def assert_refused(result, *words):
    assert result.returncode in (1, 2), result
    assert "Traceback" not in result.stderr
    for word in words:
        assert word in result.stderr, result.stderr


def require(*command):
    """Skips the test unless this host lets the command succeed."""
    result = run(*command)
    if result.returncode != 0:
        pytest.skip(f"{' '.join(command)}: {result.stderr.strip()}")


def count_in(pool, kind):
    return int((pool / f"{kind}_hugepages").read_text())


def page_count(kind, size="2MB"):
    return count_in(POOLS / f"hugepages-{KILOBYTES[size]}kB", kind)


@contextlib.contextmanager
def page_settings_restored():
    """One test at a time on the whole host, and every pool as it was afterwards."""
    if not os.access(POOLS / "hugepages-2048kB/nr_hugepages", os.W_OK):
        pytest.skip("no right to reserve huge pages")
    lock = os.open(POOLS, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        pools = [*Path("/sys/devices/system/node").glob("node*/hugepages/*")] or [*POOLS.iterdir()]
        before = {
            pool / "nr_hugepages": count_in(pool, "nr") - count_in(pool, "surplus")
            for pool in pools
        }
        before.update({path: int(path.read_text()) for path in POOLS.glob("*-2048kB/nr_overcommit_hugepages")})
        try:
            yield
        finally:
            for path, count in before.items():
                path.write_text(f"{count}\n")
    finally:
        os.close(lock)


def add_pages(count, size="2MB"):
    """Within page_settings_restored()."""
    if not (POOLS / f"hugepages-{KILOBYTES[size]}kB").exists():
        pytest.skip(f"this host has no {size} pages")
    wanted = page_count("nr", size) - page_count("surplus", size) + count
    run("hugeadm", "--pool-pages-min", f"{size}:{wanted}")
    if page_count("nr", size) < wanted:
        pytest.skip(f"the kernel would not give {count} pages of {size}")
