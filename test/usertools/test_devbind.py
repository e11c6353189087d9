"""millrace-devbind, always on a made-up sysfs tree."""

import json
import os
import shutil
import sys

import fake_sysfs
import pytest
from fake_sysfs import Sysfs, put
from harness import installed
from host import assert_refused, require, run

CARD, STRAY, INTEL, INTEL_B, DISK = "0000:05:00.0", "0000:05:00.1", "0000:af:00.0", "0000:af:00.1", "0000:c1:00.0"


@pytest.fixture
def tree(tmp_path):
    tree = Sysfs(tmp_path / "sys")
    tree.add(CARD, "mlx5_core", numa_node=1, sriov_totalvfs=8)
    tree.add(STRAY, "vfio-pci", driver_override="vfio-pci")
    for address in (INTEL, INTEL_B):
        tree.add(address, "ixgbe", "0x8086", "0xfffe")
    tree.add(DISK, "nvme", "0x144d", "0xa808", "0x010802")
    return tree


def devbind(tree, *arguments, within=()):
    command = sys.executable, fake_sysfs.__file__, installed("millrace-devbind"), *arguments
    return run(*within, *command, SYSFS_PATH=str(tree.root), SYSFS_PCI_DEVICES="")


def assert_nothing_changes(tree, arguments, *words, within=()):
    before = tree.snapshot()
    assert_refused(devbind(tree, *arguments.split(), within=within), *words)
    assert tree.snapshot() == before


def network(interface, setup):
    """A network namespace of its own, in which that interface is up."""
    require("unshare", "-rn", "true")
    script = f"ip link add {interface} type veth peer name far; ip link set far up; ip link set {interface} up; {setup}"
    return "unshare", "-rn", "sh", "-ec", f'{script}; exec "$@"', "sh"


def findings(tree, *devices, within=()):
    result = devbind(tree, "--check", "--json", *devices, within=within)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["can_start"] else 1)
    assert all(each["fix"] for each in report["findings"] if each["level"] != "ok")
    return [f"{each['level']} {each['text']}; {each['fix']}" for each in report["findings"]]


def assert_finding(found, *words):
    assert any(all(word in line for word in words) for line in found), found


def test_status_has_the_dpdk_layout_and_needs_no_other_program(tree):
    (tree.path(INTEL_B) / "driver").unlink()
    folder = str(tree.path(CARD).parent)
    result = run(sys.executable, installed("millrace-devbind"), "-s", SYSFS_PCI_DEVICES=folder, PATH="/nonexistent")
    assert result.stdout.startswith(f"""
Network devices using DPDK-compatible driver
============================================
{CARD} 'ConnectX-6 Dx 101d' if=cx0 drv=mlx5_core unused= verbs=mlx5_0 link=Ethernet numa=1 vfs=0/8 ready

Network devices using kernel driver
===================================
{INTEL} 'Device fffe' if=ix0 drv=ixgbe unused=vfio-pci,igb_uio

Other Network devices
=====================
{STRAY} 'ConnectX-6 Dx 101d' drv=vfio-pci unused=mlx5_core numa=0 vfs=0/0 (needs mlx5_core: see --check)
{INTEL_B} 'Device fffe' unused=vfio-pci,igb_uio

No 'Baseband' devices detected
""")
    assert "Baseband" not in devbind(tree, "--status-dev", "net").stdout


def test_virtual_functions_are_shown_and_protect_their_card(tree):
    function = tree.add("0000:05:00.2", "mlx5_core", device="0x101e")
    (function / "physfn").symlink_to(tree.path(CARD))
    (tree.path(CARD) / "virtfn0").symlink_to(function)
    card, virtual = json.loads(devbind(tree, "--json", "cx0", "mlx5_2").stdout)["devices"]
    assert card["virtual_functions"] == ["0000:05:00.2"] and card["ready"] and card["numa_node"] == 1
    assert virtual["physical_function"] == CARD and virtual["verbs_device"] == "mlx5_2"
    assert_nothing_changes(tree, "-u cx0", "1 virtual functions", "--force")


@pytest.mark.parametrize("driver", ["vfio-pci", "vfio_pci", "igb_uio", "uio_pci_generic"])
def test_a_connectx_is_never_taken_from_mlx5_core(tree, driver):
    assert_nothing_changes(tree, f"--force -b {driver} {INTEL} {CARD}", "ConnectX-6 Dx", "mlx5_core", "ready")


def test_a_wrongly_bound_card_is_brought_back(tree):
    result = devbind(tree, "-b", "mlx5_core", "05:00.1", "-s")
    assert result.returncode == 0 and "verbs=mlx5_1 link=Ethernet numa=0 vfs=0/0 ready" in result.stdout
    assert (tree.driver(STRAY), tree.attribute(STRAY, "driver_override")) == ("mlx5_core", "(null)")
    assert "already bound" in devbind(tree, "--bind=mlx5_core", STRAY).stdout


@pytest.mark.parametrize("names", [[INTEL, INTEL_B], ["AF:00.0", "af:00.1"], ["ix0", "ix1", INTEL], ["af:00.*"]])
def test_another_card_goes_to_vfio_and_back(tree, names):
    for arguments, driver in ((["-b", "vfio_pci", *names], "vfio-pci"), (["-u", INTEL, INTEL_B], None)):
        assert devbind(tree, *arguments).returncode == 0
        assert tree.driver(INTEL) == tree.driver(INTEL_B) == driver
    assert devbind(tree, INTEL, "-b", "ixgbe").returncode == 0
    assert tree.driver(INTEL) == "ixgbe"


def test_a_dry_run_says_what_it_would_do(tree):
    before = tree.snapshot()
    assert devbind(tree, "--dry-run", "-u", "ix0").stdout == f"would move {INTEL} from ixgbe to no driver\n"
    result = devbind(tree, "--dry-run", "--json", "-b", "mlx5_core", CARD, STRAY)
    assert json.loads(result.stdout)["moves"] == [{"address": STRAY, "from": "vfio-pci", "to": "mlx5_core"}]
    assert tree.snapshot() == before


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("", "nothing to do"),
        ("-b vfio-pci", "then devices"),
        ("-b vfio-pci ix0 eth9", "no device 'eth9'"),
        ("-b ix0 ix1", "is a device, not a driver"),
        ("-b i40e ix0", "modprobe i40e"),
        ("-b ../drivers/vfio-pci ix0", "not loaded"),
        (f"-u {DISK}", "no network"),
        ("-b mlx5_core ix0", "not a ConnectX"),
        ("-b nvme ix0", "No such device"),
    ],
)
def test_a_bad_request_changes_nothing(tree, arguments, words):
    assert_nothing_changes(tree, arguments, words)


@pytest.mark.parametrize("trouble, words", [("failing_probe", "Invalid argument"), ("interrupt", "interrupted")])
def test_a_bind_that_fails_half_way_is_rolled_back(tree, trouble, words):
    put(tree.path(INTEL_B), **{trouble: "vfio-pci"})
    assert_nothing_changes(tree, "-b vfio-pci ix0 ix1", INTEL_B, words, "back on its old driver")


def test_a_rollback_restores_the_override_too(tree):
    put(tree.path(STRAY), failing_probe="mlx5_core")
    assert_nothing_changes(tree, f"-b mlx5_core {STRAY}", "back on its old driver")


def test_a_failed_rollback_is_not_hidden(tree):
    put(tree.path(INTEL), failing_probe="vfio-pci ixgbe")
    result = devbind(tree, "-b", "vfio-pci", INTEL)
    assert_refused(result, f"{INTEL} could not be put back on ixgbe")
    assert "back on its old driver" not in result.stderr


def test_nothing_outside_the_given_tree_is_written(tree, tmp_path):
    shutil.move(tree.drivers / "ixgbe", tmp_path / "ixgbe")
    (tree.drivers / "ixgbe").symlink_to(tmp_path / "ixgbe")
    assert_nothing_changes(tree, "-u ix0", "leads out of")
    assert (tmp_path / "ixgbe/unbind").read_text() == "\n"


@pytest.mark.parametrize(
    "stack, setup",
    [
        ([], "ip address add 192.0.2.1/24 dev ix0"),
        (["bond0"], "ip route add 192.0.2.0/24 dev bond0 table 7"),
        (["bond0", "br0", "br0.5"], "ip address add 192.0.2.1/32 dev br0.5"),
        (["br0"], "ip route add 192.0.2.0/24 nexthop dev far nexthop dev br0"),
    ],
)
def test_an_interface_under_a_routed_one_is_active(tree, stack, setup):
    folder = tree.path(INTEL) / "net/ix0"
    for upper in stack:
        folder = tree.stack(folder, upper)
    within = network(folder.name, setup)
    active = [line[:12] for line in devbind(tree, "-s", within=within).stdout.splitlines() if "*Active*" in line]
    assert active == [INTEL]
    assert_nothing_changes(tree, "-b vfio-pci ix1 ix0", "is active", folder.name, "--force", within=within)
    assert devbind(tree, "--force", "-u", "ix0", within=within).returncode == 0
    assert tree.driver(INTEL) is None


def test_a_link_local_address_does_not_make_an_interface_active(tree):
    assert "*Active*" not in devbind(tree, "-s", within=network("ix0", "ip address add 169.254.0.1/16 dev ix0")).stdout


def test_the_doctor_lists_every_trouble_in_one_run_and_changes_nothing(tree):
    put(tree.path(CARD), current_link_width=8, max_link_width=16, local_cpulist="8190-8191")
    put(tree.path(CARD), current_link_speed="8.0 GT/s PCIe", max_link_speed="16.0 GT/s PCIe")
    put(tree.path(CARD) / "infiniband/mlx5_0/ports/1", link_layer="InfiniBand")
    tree.add("0000:06:00.2", None)
    shutil.rmtree(tree.add("0000:06:00.3", "mlx5_core") / "infiniband")
    tree.add("0000:06:00.4", "mlx5_core")
    shutil.rmtree(tree.root / "class/infiniband_verbs/uverbs94")
    before = tree.snapshot()
    found = findings(tree)
    assert_finding(found, "stop", "bound to vfio-pci", f"millrace-devbind -b mlx5_core {STRAY}")
    assert_finding(found, "stop", "no driver", "millrace-devbind -b mlx5_core 0000:06:00.2")
    assert_finding(findings(tree, "06:00.3"), "stop", "modprobe mlx5_ib")
    assert_finding(findings(tree, "06:00.4"), "stop", "modprobe ib_uverbs")
    assert_finding(found, "stop", "/dev/infiniband/uverbs90 is missing", "--device")
    assert_finding(found, "stop", "InfiniBand", "LINK_TYPE_P1=ETH")
    assert_finding(found, "slow", "x8 at 8 GT/s", "x16 at 16 GT/s")
    assert_finding(found, "slow", "off the card's node 1", "-l 8190-8191")
    assert_finding(findings(tree, "ix0"), "stop", "not a ConnectX")
    assert "fix: modprobe mlx5_ib" in devbind(tree, "--check").stdout
    assert tree.snapshot() == before


@pytest.mark.parametrize(
    "path, mode, fix",
    [
        ("mlx5_core.multiport.1", "dual-port RoCE", "MULTI_PORT_VHCA_EN=0"),
    ],
)
def test_a_port_in_an_unsupported_mode_is_not_ready(tree, path, mode, fix):
    shutil.rmtree(tree.path(CARD) / "infiniband")
    put(tree.path(CARD) / path)
    status = devbind(tree, "-s", CARD).stdout
    assert mode in status and "ready" not in status
    assert_finding(findings(tree, CARD), "stop", mode, fix)


def test_the_doctor_names_missing_rights(tree):
    unprivileged = ["setpriv", "--bounding-set=-net_raw,-ipc_lock", "--inh-caps=-all"] if os.geteuid() == 0 else []
    found = findings(tree, CARD, within=["prlimit", "--memlock=65536", *unprivileged])
    assert_finding(found, "stop", "CAP_NET_RAW", "setcap")
    assert_finding(found, "stop", "64 kB", "ulimit -l")


def test_the_doctor_does_not_count_what_a_user_namespace_grants(tree):
    require("unshare", "-r", "true")
    found = findings(tree, CARD, within=["prlimit", "--memlock=65536", "unshare", "-r"])
    assert_finding(found, "stop", "CAP_NET_RAW", "user namespace", "hostUsers")
    assert_finding(found, "stop", "64 kB")


def test_the_doctor_names_a_port_that_is_down_and_cannot_be_brought_up(tree):
    unprivileged = ["setpriv", "--bounding-set=-net_admin", "--inh-caps=-all"] if os.geteuid() == 0 else []
    put(tree.path(CARD) / "net/cx0", flags="0x1002")
    assert_finding(findings(tree, CARD, within=unprivileged), "stop", "CAP_NET_ADMIN", "ip link set cx0 up")
    put(tree.path(CARD) / "net/cx0", flags="0x1003")
    assert "is down" not in str(findings(tree, CARD, within=unprivileged))


def test_the_doctor_passes_a_healthy_card(tree):
    put(tree.path(CARD), current_link_width=16, max_link_width=16, local_cpulist="0-8191")
    put(tree.path(CARD), current_link_speed="16.0 GT/s PCIe", max_link_speed="16.0 GT/s PCIe")
    require("unshare", "-m", "grep", "-q", " 4294967295$", "/proc/self/uid_map")  # as the host's root
    script = 'mount -t tmpfs none /dev; mkdir /dev/infiniband; : >/dev/infiniband/uverbs90; exec "$@"'
    found = findings(tree, CARD, within=["unshare", "-m", "sh", "-ec", script, "sh"])
    assert_finding(found, "ok /dev/infiniband/uverbs90 can be opened")
    assert [line for line in found if not line.startswith("ok") and "millrace-hugepages" not in line] == []


@pytest.mark.parametrize("control, words", [
    (0x2930, ["slow 512 bytes", f"setpci -s {CARD} CAP_EXP+8.w=3000:7000"]), (0x5930, ["ok 4096 bytes"]),
    (None, ["note only root"])])
def test_the_doctor_finds_the_read_request_size(tree, control, words):
    put(tree.path(CARD), current_link_width=16, current_link_speed="16.0 GT/s PCIe")
    space = bytearray(256)
    space[0x34], space[0x48:0x4a], space[0x60] = 0x48, b"\x03\x60", 0x10
    space[0x68:0x6a] = (control or 0).to_bytes(2, "little")
    (tree.path(CARD) / "config").write_bytes(space if control else space[:64])
    assert_finding(findings(tree, CARD), *words)


def test_the_doctor_advises_on_firmware_link_and_mtu(tree):
    put(tree.path(CARD) / "infiniband/mlx5_0", fw_ver="22.26.4012")
    put(tree.path(CARD) / "net/cx0", carrier=0, speed=-1, mtu=1500)
    found = findings(tree, CARD)
    assert_finding(found, "slow 22.26.4012 is older than 22.27.0090", "mlxfwmanager")
    assert_finding(found, "note there is no carrier", "ethtool cx0")
    assert_finding(found, "note 1500", "ip link set cx0 mtu 9000")
    put(tree.path(CARD) / "infiniband/mlx5_0", fw_ver="22.100.1")
    put(tree.path(CARD) / "net/cx0", carrier=1, speed=25000, mtu=9000)
    assert {"ok 22.100.1; ", "ok up at 25 Gb/s; ", "ok 9000; "} <= set(findings(tree, CARD))


@pytest.mark.parametrize("card, first, words", [
    ([], "ethtool -A sim0 rx on", ["DevX          the card allows it", "fix: ethtool -A sim0 rx off tx off"]),
    (["--deny", "devx"], "ethtool -A sim0 rx off tx off", ["set UCTX_EN=1", "pause frames  they are off"])])
def test_the_doctor_asks_a_simulated_card_about_devx_and_pause_frames(card, first, words):
    output = run(installed("millrace-sim"), *card, "--", "sh", "-c", f'{first}; "$0" --check sim0',
                 installed("millrace-devbind"), PATH=f"{os.environ['PATH']}:/usr/sbin").stdout
    assert all(each in output for each in words), output
