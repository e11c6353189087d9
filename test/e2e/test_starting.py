"""What goes wrong before the first packet: each trouble must be named, with its cure."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import installed, need, pci, unsanitized
from host import add_pages, page_settings_restored, run

CPU = min(os.sched_getaffinity(0))
# The simulated card's sysfs is plain files. A shell alters a copy, which the launcher does not keep up to date.
SHELL_PREAMBLE = f"""
    cp -a "$SYSFS_PATH/." .
    export SYSFS_PATH=$PWD SYSFS_PCI_DEVICES=$PWD/bus/pci/devices
    card=devices/pcic0de:00/{pci(0)}
    verbs=$card/infiniband/mlx5_0
"""
NO_RDMA_DEVICE = "rm -r class/infiniband/mlx5_0 class/infiniband_verbs/uverbs0 $card/infiniband*"

TROUBLES = {
    "vfio": (f"{NO_RDMA_DEVICE}; ln -sfn vfio-pci $card/driver", "bound to vfio-pci", "-b mlx5_core " + pci(0)),
    "unbound": (f"{NO_RDMA_DEVICE} $card/driver", "bound to no", "-b mlx5_core " + pci(0)),
    "no mlx5_ib": (NO_RDMA_DEVICE, "mlx5_ib", "modprobe mlx5_ib"),
    "out of reach": (f"{NO_RDMA_DEVICE} $card/net", "neither an RDMA device nor an interface", "on the host"),
    "no ib_uverbs": ("rm -r class/infiniband_verbs $card/infiniband_verbs", "ib_uverbs", "modprobe ib_uverbs"),
    "no device node": (
        "mv class/infiniband_verbs/uverbs0 class/infiniband_verbs/uverbs90; echo 231:282 >$card/*verbs/uverbs0/dev",
        "/dev/infiniband/uverbs90 is missing",
        "--device /dev/infiniband/uverbs90",
    ),
    "infiniband": ("echo InfiniBand >$verbs/ports/1/link_layer", "InfiniBand mode", "LINK_TYPE_P1=ETH"),
    "no mlx5_ib under a software bond": (
        f"{NO_RDMA_DEVICE}; mkdir -p $card/net/sim0/bonding_slave",
        "mlx5_ib",
        "modprobe mlx5_ib",
    ),
    "first of a dual port": (
        f"mkdir -p $verbs/ports/2 bus/{{auxiliary/devices,pci/devices/{pci(2)}}}/mlx5_core.multiport.2",
        "dual-port RoCE",
        "MULTI_PORT_VHCA_EN=0",
    ),
    "second of a dual port": (
        f"{NO_RDMA_DEVICE}; mkdir -p {{bus/auxiliary/devices,$card}}/mlx5_core.multiport.0",
        "dual-port RoCE",
        "MULTI_PORT_VHCA_EN=0",
    ),
}


@pytest.fixture
def start(sim, tmp_path_factory):
    """Runs testpmd, or another program, to its end after a shell script, and returns its output."""

    def run_to_end(arguments="", script=":", card=(), status=0, program="millrace-testpmd", **environment):
        command = ["bash", "-ec", f'{SHELL_PREAMBLE}{script}; exec "$@"', "bash", installed(program)]
        folder = tmp_path_factory.mktemp("sys")
        started = sim(card, command + arguments.split(), cwd=folder, env=dict(os.environ, **environment))
        assert started.finish(status)["objects_alive"] == {}
        return started.output

    return run_to_end


def error_in(output):
    assert "create a new mbuf pool" not in output
    return last_error(output)


def last_error(output):
    return re.findall(r"^millrace-testpmd: error: (.*)", output, re.M)[-1]


def probed(output):
    return re.findall(r"Probe PCI driver: .* device: (\S+)", output)


@pytest.mark.parametrize("script, cause, cure", TROUBLES.values(), ids=TROUBLES)
def test_the_program_and_the_doctor_name_the_trouble_and_its_cure(start, script, cause, cure):
    error = error_in(start(f"-a {pci(0)} -a {pci(1)}", script, status=1))
    assert cause in error and cure in error and pci(0) in error
    assert error.endswith(f"other cards: {pci(1)}")

    output = start(f"--check --json {pci(0)}", script, status=1, program="millrace-devbind")
    findings = json.loads(output[output.index("{"):])["findings"]
    stops = [each for each in findings if each["level"] == "stop" and each["subject"] == pci(0)]
    assert cause in stops[0]["text"] and cure in stops[0]["fix"]


BOND = "mkdir bond7; for port in class/net/sim?; do ln -s $PWD/bond7 $port/master; done"


@pytest.mark.parametrize("names", [[pci(0)], [pci(1)], ["sim0"], ["bond7"], [pci(0), pci(1)]], ids="+".join)
def test_a_hardware_bond_is_one_port_by_any_of_its_names(start, names):
    assert probed(start(" ".join(f"-a {name}" for name in names), f"{BOND}; {NO_RDMA_DEVICE}")) == [pci(1)]


def test_a_hardware_bond_is_known_by_the_one_rdma_device_of_its_ports(start):
    hardware = f"{BOND}; {NO_RDMA_DEVICE}"
    assert "-a bond7" in error_in(start(f"-a {pci(0)},mprq_en=1 -a {pci(1)}", hardware, status=1))
    status = start("-s bond7", hardware, program="millrace-devbind")
    assert status.count(" ready") == 2 and "hardware bond bond7" in status
    assert probed(start(f"-a {pci(0)} -a {pci(1)}", BOND)) == [pci(0), pci(1)]
    assert "hardware bond" not in start("-s", BOND, program="millrace-devbind")


SUB_FUNCTION = """sf=$card/mlx5_core.sf.2; mkdir $sf; mv $card/{net,infiniband*} $sf; ln -s mlx5_core.sf $sf/driver
    for link in class/infiniband/mlx5_0 class/infiniband_verbs/uverbs0 class/net/sim0; do
        kind=${link#class/}; ln -sfn $PWD/$sf/$kind $link; ln -sfn $PWD/$sf $sf/$kind/device
    done; cp $card/{modalias,vendor,device} $sf"""


def test_a_sub_function_is_found_by_its_name_on_the_auxiliary_bus(start):
    assert probed(start("-a auxiliary:mlx5_core.sf.2", SUB_FUNCTION)) == ["mlx5_core.sf.2"]
    assert probed(start("", SUB_FUNCTION)) == [pci(0), "mlx5_core.sf.2", pci(1)]
    assert "no sub-function mlx5_core.sf.3" in error_in(start("-a auxiliary:mlx5_core.sf.3", SUB_FUNCTION, status=1))
    assert "sf/bind" in error_in(start("-a auxiliary:mlx5_core.sf.2", f"{SUB_FUNCTION}; rm $sf/driver", status=1))
    assert "`- mlx5_core.sf.2 if=sim0 drv=mlx5_core.sf" in start("-s", SUB_FUNCTION, program="millrace-devbind")


def test_an_unnamed_card_in_trouble_is_skipped_with_a_warning(start):
    output = start("", TROUBLES["vfio"][0])
    assert re.search("warning: .*bound to vfio-pci", output)
    assert "Port 0: 02:00:00:00:00:02" in output and "Port 1" not in output


def test_devbind_shows_the_simulated_card_as_ready(start):
    output = start("--status-dev net", program="millrace-devbind")
    assert re.search(rf"^{pci(1)} 'ConnectX-6 Dx 101d' .* verbs=mlx5_1 link=Ethernet .* ready$", output, re.M)


@pytest.mark.parametrize("device, cause", [
    ("05:00.0", "no PCI device 0000:05:00.0"),
    ("sim7", "no PCI device with an interface or a Verbs device named sim7"),
    (pci(0), "not an mlx5 card"),
])
def test_a_named_device_that_is_missing_or_foreign_lists_the_usable_ones(start, device, cause):
    error = error_in(start(f"-a {device}", "echo 0x8086 >$card/vendor", status=1))
    assert cause in error and error.endswith(f"usable devices: {pci(1)}")


def test_a_missing_capability_is_named(start):
    error = last_error(start(card=["--deny", "net-raw"], status=1))
    assert "CAP_NET_RAW" in error and "setcap" in error


def test_a_low_memlock_limit_gives_the_bytes_the_limit_and_the_fix(start):
    error = last_error(start(script="ulimit -l 1024", card=["--deny", "memlock=1048576"], status=1))
    assert int(re.search(r"pinning (\d+) bytes", error)[1]) > 1048576
    assert "limit at 1048576 bytes" in error and "ulimit -l" in error


VETH = "ip link add up0 up type veth peer name far; ip link set far up"
BRIDGE = "ip link add br0 up type bridge"
MACVLAN = "ip link add up0 link sim0 up type macvlan"
BARE_OBJECTS = "echo 0 >/proc/sys/net/ipv4/nexthop_compat_mode; ip nexthop add id 1 dev sim0"
USES = {
    "ipv4": ("ip route add default dev sim0", "sim0"),
    "ipv6": ("ip -6 route add default dev sim0", "sim0"),
    "address": ("ip address add 192.0.2.1/24 dev sim0", "sim0"),
    "another table": ("ip route add default dev sim0 table 1000", "sim0"),
    "ipv6 in another table": ("ip -6 route add 2001:db8::/32 dev sim0 table 7", "sim0"),
    "multipath": (f"{VETH}; ip route add default nexthop dev far nexthop dev sim0", "sim0"),
    "nexthop object": (f"{BARE_OBJECTS}; ip route add default nhid 1", "sim0"),
    "nexthop group": (f"{VETH}; {BARE_OBJECTS}; ip nexthop add id 2 dev far; ip nexthop add id 3 group 2/1; "
                      "ip route add default nhid 3", "sim0"),
    "upper in sysfs": (f"{VETH}; ip route add default dev up0; mkdir $card/net/sim0/upper_up0", "up0"),
    "upper": (f"{MACVLAN}; ip route add 192.0.2.0/24 dev up0", "up0"),
    "master": (f"{BRIDGE}; ip link set sim0 master br0", "br0"),
    "master in sysfs": ("mkdir ovs-system; ln -s $PWD/ovs-system $card/net/sim0/master", "ovs-system"),
    "master of an upper": (f"{MACVLAN}; {BRIDGE}; ip link set up0 master br0", "br0"),
}


def used_through(start, script):
    output = start("-s --json", script, program="millrace-devbind")
    return [each["active_through"] for each in json.loads(output[output.index("{"):])["devices"]]


@pytest.mark.parametrize("use, interface", USES.values(), ids=USES)
def test_a_port_that_the_host_uses_is_skipped_unless_named(start, network, use, interface):
    need("ip")
    script = f"ip link set sim0 up; {use}"
    output = start("", script)
    assert probed(output) == [pci(1)] and re.search(f"skipping {pci(0)}, .*{interface}.*-a {pci(0)}", output)
    assert probed(start(f"-a {pci(0)}", script)) == [pci(0)]
    assert used_through(start, script) == [[interface], []]


def test_what_every_interface_has_is_no_use(start, network):
    need("ip")
    script = ("ip address add fe80::1/64 dev sim0 nodad; ip address add 169.254.0.1/16 dev sim0; "
              f"{MACVLAN}; {BARE_OBJECTS}; ip link add br0 up type bridge; ip route add default dev br0")
    assert probed(start("", script)) == [pci(0), pci(1)] and used_through(start, script) == [[], []]


def test_it_needs_no_call_newer_than_rdma_core_21():
    symbols = run(need("objdump"), "-T", installed("millrace-testpmd")).stdout
    symbols = re.sub(r".* __mlx5dv_create_flow\n", "", symbols)  # what new headers make of an old call
    for library, newest in (("MLX5", 7), ("IBVERBS", 5)):
        assert max(map(int, re.findall(rf"{library}_1\.(\d+)", symbols))) <= newest


def test_it_starts_on_an_rdma_core_that_lacks_an_optional_call(start, tmp_path):
    original = re.search(r"libmlx5.so.1 => (\S+)", run("ldd", installed("millrace-testpmd")).stdout)[1]
    library, call = Path(original).read_bytes(), b"mlx5dv_devx_create_event_channel\0"
    assert call in library
    (tmp_path / "libmlx5.so.1").write_bytes(library.replace(call, call.upper()))
    assert "Port 1 is closed" in start(LD_LIBRARY_PATH=f"{tmp_path}:{Path(original).parent}", LD_BIND_NOW="1")


def test_devices_and_lcores_are_chosen_in_every_spelling(start):
    output = start(f"--lcores 128@{CPU},129@{CPU} --master-lcore 129 -n4 -w {pci(1)} --proc-type=auto")
    assert probed(output) == [pci(1)] and "Logical Core 128" in output and output.count("old spelling") == 2
    assert probed(start(f"-b {pci(0)}")) == [pci(1)]
    assert probed(start(PCIDEVICE_NVIDIA_COM_VF=pci(1))) == [pci(1)]
    assert f"Logical Core {CPU} " in start(script=f"taskset -pc {CPU} $$")


def test_a_device_is_named_by_its_interface_or_its_verbs_device(start, tmp_path):
    assert probed(start("-a sim1")) == probed(start("-a mlx5_1")) == probed(start("-b sim0")) == [pci(1)]
    assert "rx_vec_en cannot be" in error_in(start("-a mlx5_1,rx_vec_en=7", status=1))
    assert f"-a names {pci(1)} twice" in error_in(start("-a sim1 -a mlx5_1", status=1))
    (tmp_path / "commands").write_text("port attach sim1\nport stop 1\ndevice detach mlx5_1\n")
    assert "error" not in start(f"-a sim0 -- --cmdline-file={tmp_path}/commands")


@pytest.mark.parametrize(
    "arguments, cure",
    [
        ("--rxq=2", "then --"),
        ("--nb-cores=1", "then --"),
        ("-- --no-huge", "put it before --"),
        ("-- --nbcores=1", "did you mean --nb-cores?"),
        ("--proc-type=secondary", "secondary is not supported"),
        ("--vdev net_nul0", "net_nul0"),
    ],
)
def test_a_mistake_on_the_command_line_gets_one_line(start, arguments, cure):
    output = start(arguments, status=1)
    assert cure in error_in(output) and output.count("millrace-testpmd:") == 1


def test_a_pool_too_small_gives_the_number_that_works(start):
    needed = re.search(r"give (\d+)", error_in(start("-- --total-num-mbufs=1000", status=1)))[1]
    assert "testpmd: warning" not in start(f"-- --total-num-mbufs={needed}")


def test_a_pool_too_large_gives_megabytes_needed_and_available(start):
    error = error_in(start("-m 256 -- --total-num-mbufs=1000000", status=1))
    assert re.search(r"2\d{3} MB of memory are needed and 25\d MB are available", error) and "raise -m" in error
    assert "Port 1 is closed" in start("-m 256")


def test_two_programs_may_have_the_same_file_prefix(sim):
    both = [sim([], [installed("millrace-testpmd"), "--file-prefix=same", "--no-huge"]) for _ in range(2)]
    for each in both:
        each.wait_for_output("Press enter to exit")
    assert [each.finish()["command_status"] for each in both] == [0, 0]


@unsanitized("its shadow memory would count")
def test_it_forwards_on_reserved_pages_in_under_64_mebibytes(sim):
    with page_settings_restored():
        add_pages(256)
        started = sim([], ["sh", "-c", 'echo "pid $$"; exec "$0"', installed("millrace-testpmd")])
        pid = re.search(r"pid (\d+)", started.wait_for_output("Press enter to exit"))[1]
        sizes = dict(re.findall(r"(VmHWM|HugetlbPages):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
        started.finish()
    assert int(sizes["HugetlbPages"]) > 0 and sum(map(int, sizes.values())) < 64 << 10
    assert "transparent" not in started.output
