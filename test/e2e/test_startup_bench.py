"""The start-up benchmark runs and reports. How fast is for the benchmark to say."""

import re
import sys

import pytest
from harness import PREFIX, need, unsanitized
from host import run


@pytest.mark.full
@unsanitized("its shadow memory would count")
def test_each_contestant_gets_a_row():
    need("dpdk-testpmd")
    script = next(PREFIX.rglob("millrace_bench/startup.py"))
    result = run(sys.executable, script, "--runs=1", PREFIX / "bin")
    rows = re.findall(r"^(\w+)-testpmd.* [0-9.]+x +([0-9.]+)$", result.stdout, re.M)
    assert [name for name, _ in rows] == ["millrace", "dpdk", "dpdk"], result
    assert 4 < float(rows[0][1]) < 64
