"""millrace-hugepages: on a made-up host with two nodes, and on this one's real pages."""

import importlib
import re
import shlex

import pytest
from fake_sysfs import Sysfs, put
from harness import PREFIX, installed
from host import add_pages, assert_refused, page_count, page_settings_restored, require, run


class TwoNodes:
    """Runs the tool's code on nodes of 8 GB, where the kernel finds at most 3 GB for a pool."""

    def __init__(self, root, monkeypatch, capsys):
        monkeypatch.syspath_prepend(PREFIX / "share/millrace")
        self.tool = importlib.import_module("millrace_tools.hugepages")
        self.doctor = importlib.import_module("millrace_tools.doctor")
        self.root, self.capsys = root, capsys
        monkeypatch.setattr(self.tool.pages, "POOLS", root / "pools")
        monkeypatch.setattr(self.tool.pages, "NODES", root)
        monkeypatch.setattr(self.tool.sysfs, "write", self.write)
        monkeypatch.setenv("SYSFS_PATH", str(root))
        Sysfs(root).add("0000:81:00.0", "mlx5_core", numa_node=1)
        Sysfs(root).add("0000:81:00.1", "mlx5_core", numa_node=-1)
        for node, kilobytes in enumerate((8 << 20, 8 << 20, 0)):
            put(root / f"node{node}", meminfo=f"Node {node} MemTotal: {kilobytes} kB")
            for size in (2048, 1048576):
                put(root / f"pools/hugepages-{size}kB", nr_hugepages=0)
                put(root / f"node{node}/hugepages/hugepages-{size}kB", nr_hugepages=0, free_hugepages=0)

    def write(self, path, text):
        count = min(int(text), (3 << 20) // int(re.search(r"\d+", path.parent.name)[0]))
        put(path.parent, nr_hugepages=count, free_hugepages=count)
        total = sum(int(each.read_text()) for each in self.root.glob(f"node*/hugepages/{path.parent.name}/{path.name}"))
        put(self.root / "pools" / path.parent.name, nr_hugepages=total)

    def __call__(self, arguments):
        words = arguments.split()
        assert self.tool.main(words if "-p" in words else ["-p", "2M", *words]) == 0
        return self.capsys.readouterr().out

    def rows(self):
        return self("-s").partition("\n\n")[0].splitlines()[1:]


@pytest.fixture
def two_nodes(tmp_path, monkeypatch, capsys):
    return TwoNodes(tmp_path, monkeypatch, capsys)


@pytest.fixture
def real_pools():
    with page_settings_restored():
        if page_count("nr") - page_count("surplus") > 0:
            pytest.skip("this host has a pool of its own, which the test would shrink")
        yield


def hugepages(*arguments):
    return run(installed("millrace-hugepages"), *arguments)


def test_a_reservation_is_stated_per_node_and_in_total(two_nodes):
    assert two_nodes("-r 2G") == "Reserved in pages of 2M: 2G on node 0, 2G on node 1; 4G in total\n"
    assert two_nodes.rows() == ["0    1024  2Mb    2Gb    1024", "1    1024  2Mb    2Gb    1024"]
    two_nodes("-c -p 1G -r 1G -n 0")
    assert two_nodes.rows() == ["0    1     1Gb    1Gb    1"]


@pytest.mark.parametrize("node", ["1", "81:00.0", "cx0"])
def test_pages_can_be_reserved_on_the_cards_node(two_nodes, node):
    two_nodes(f"-r 64M -n {node}")
    assert two_nodes.rows() == ["1    32    2Mb    64Mb   32"]


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("--setup 2X", "not a size"),
        ("--setup 1024", "not a whole number of 2M pages"),
        ("--setup 1536M -p 1G", "such as 2G"),
        ("--setup 2G -p 4M", "choose from 2M, 1G"),
        ("--setup 8G", "more than the 8192 MB of node 0"),
        ("--setup 2G -n 2", "no node 2 with memory; choose from 0, 1"),
        ("--setup 2G -n cx1", "does not tell the node"),
        ("--setup 2G -U no-such-user -d /nonexistent/huge", "no uid for 'no-such-user'"),
        ("--setup 2G -d {root}", "would hide it"),
    ],
)
def test_everything_is_checked_before_anything_changes(two_nodes, monkeypatch, arguments, words):
    two_nodes("-r 64M")
    before = two_nodes.rows()
    monkeypatch.setattr(two_nodes.tool.cli, "call", lambda *command: pytest.fail(f"it ran {command}"))
    with pytest.raises(two_nodes.tool.Failure, match=words):
        two_nodes(arguments.format(root=two_nodes.root))
    assert two_nodes.rows() == before


def test_a_shortfall_is_reported(two_nodes):
    with pytest.raises(two_nodes.tool.Failure, match="gave only 3 of 5 pages of 1G on node 1; .*hugepagesz=1G"):
        two_nodes("-p 1G -r 5G -n 1")


def test_the_doctor_looks_for_pages_on_the_cards_node(two_nodes):
    assert two_nodes.doctor.check_hugepages(1).level == "slow"
    two_nodes("-r 1G -n 0")
    finding = two_nodes.doctor.check_hugepages(1)
    assert (finding.level, finding.text) == ("stop", "0 MB are free on node 1")
    two_nodes(finding.fix.removeprefix("millrace-hugepages"))
    assert two_nodes.doctor.check_hugepages(1).level == "ok"


def test_mistakes_end_with_a_message_and_a_failure():
    assert_refused(hugepages(), "nothing to do")
    assert_refused(hugepages("-s", "-n", "0"), "-n goes with -r")
    assert_refused(hugepages("-r", "lots"), "'lots' is not a size")


def test_real_pools_and_mounts_of_hugeadm_are_shown(real_pools):
    require("unshare", "--mount", "true")
    add_pages(256)
    script = 'mount -t tmpfs none /var/lib; hugeadm --create-mounts --pool-pages-max 2MB:+8; exec "$0" -s'
    shown = run("unshare", "--mount", "sh", "-ec", script, installed("millrace-hugepages")).stdout
    rows = re.findall(r"^\d+ +(\d+) +2Mb +\w+ +(\d+)$", shown, re.M)
    assert sum(int(total) for total, _ in rows) == 256 and sum(int(free) for _, free in rows) > 0
    assert "Up to 8 more pages of 2Mb" in shown and "/var/lib/hugetlbfs/pagesize-2MB" in shown


def test_real_pages_are_set_up_and_given_back(real_pools, tmp_path):
    require("unshare", "--mount", "true")
    if page_count("nr", "1GB") > 0:
        pytest.skip("this host has a pool of its own, which the test would clear")
    folder = tmp_path / "huge pages"
    script = f"""
        tool() {{ "$0" -d {shlex.quote(str(folder))} -p 2M "$@"; }}
        tool --setup 512M -n 0 -U 65534 -G 65534 -s
        stat -c 'owner %u:%g' {shlex.quote(str(folder))}
        tool -m
        tool -c -u
        echo afterwards
        tool -s
    """
    result = run("unshare", "--mount", "sh", "-ec", script, installed("millrace-hugepages"))
    assert result.returncode == 0, result
    during, afterwards = result.stdout.split("afterwards")
    assert "0    256   2Mb    512Mb" in during and "owner 65534:65534" in during and "mounted already" in during
    assert str(folder) in during.partition("Hugepages mounted on")[2].splitlines()[0]
    assert str(folder) not in afterwards and page_count("nr") == page_count("surplus")
