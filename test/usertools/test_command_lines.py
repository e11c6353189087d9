"""What all the Python programs do with a repeated option, and with output that cannot be written."""

import json

import pytest
from fake_sysfs import Sysfs
from harness import installed
from host import assert_refused, run


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    tree = Sysfs(tmp_path / "sys")
    tree.add("0000:05:00.0", "mlx5_core")
    tree.add("0000:06:00.0", None, "0x8086", "0xfffe", "0x100000")
    monkeypatch.setenv("SYSFS_PATH", str(tree.root))
    monkeypatch.delenv("SYSFS_PCI_DEVICES", raising=False)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


@pytest.mark.parametrize("line, option", [
    ("devbind --dry-run -b vfio-pci --bind=mlx5_core 05:00.0", "--bind"),
    ("hugepages -s -p 2M -p 1G", "--pagesize"),
    ("hugepages -s -d /dev/hugepages -d /mnt", "--directory"),
    ("bench --runs 7 --runs 1 --help", "--runs"),
])
def test_a_second_value_is_refused(line, option):
    program, *arguments = line.split()
    assert_refused(run(installed(f"millrace-{program}"), *arguments), option, "more than once")


def test_each_group_named_is_listed():
    result = run(installed("millrace-devbind"), "--json", "--status-dev", "net", "--status-dev", "crypto")
    assert [each["group"] for each in json.loads(result.stdout)["devices"]] == ["net", "crypto"]


@pytest.mark.parametrize("line", ["devbind -s", "devbind --json", "devbind --help", "hugepages -s", "bench --help"])
@pytest.mark.parametrize("setting, redirection, reason", [
    ("", ">/dev/full", "No space left"), ("PYTHONUNBUFFERED=1", ">/dev/full", "No space left"), ("", ">&-", "closed"),
])
def test_lost_output_is_a_failure_with_its_reason(line, setting, redirection, reason):
    program, arguments = line.split()
    result = run("sh", "-c", f'{setting} "$0" {arguments} {redirection}', installed(f"millrace-{program}"))
    assert_refused(result, reason)
    assert result.stderr.count("\n") == 1
