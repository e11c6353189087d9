"""Our driver under Debian's DPDK. The testpmd tests and the soak run on it too."""
import os
import re
import shlex
import shutil
from pathlib import Path

import host
import pytest
from applications import run
from console import Console, wires
from harness import (BUILD, SANITIZERS, STRICT, dpdk_eal, dpdk_testpmd, need, not_on_a_linux_vf, numbered_frame, pci,
                     pkg_config_variable, plugin, plugin_testpmd, simulated_kernel_only, unsanitized, wait_for)

STRIDING = "mprq_en=1,rxqs_min_mprq=1"


def driver_names(session, ports):
    return [re.search(r"Driver name: (\w+)", session.ask(f"show port info {port}"))[1] for port in range(ports)]


@simulated_kernel_only("the ports' addresses")
def test_ports_flow_rules_pools_and_interrupts_in_c(sim):
    path = plugin()
    sim(STRICT, [BUILD / "test/dpdk/test-plugin"], env=os.environ | {"PLUGIN": path}).finish()


def test_it_says_once_that_it_took_a_device_and_reports_the_name_asked_for(sim):
    devices = ["-d", plugin(), "-a", f"{pci(0)},rx_vec_en=0", "-a", f"{pci(1)},driver_name=mlx5_pci"]
    session = Console(sim([], dpdk_testpmd("-i", ports=0, eal=devices)))
    assert re.findall(r"net_millrace: Millrace \S+ drives (\S+)", session.greeting) == [pci(0), pci(1)]
    assert driver_names(session, 2) == ["net_millrace", "mlx5_pci"]
    assert "mode: Scalar" in session.ask("show rxq info 0 0") and "mode: Vector" in session.ask("show rxq info 1 0")
    assert "tx_dropped_too_long" in session.xstats(1)
    names = re.findall(r"^(\w+): \d+$", session.ask("show port xstats 0"), re.M)
    assert len(names) == len(set(names))


def test_a_device_that_it_cannot_serve_goes_to_dpdks_driver(sim):
    session = Console(sim([], dpdk_testpmd("-i", ports=0, eal=["-d", plugin(), "-a", pci(0),
                                                               "-a", f"{pci(1)},lacp_by_user=1"])))
    assert session.greeting.count("lacp_by_user=1; so Millrace leaves the device to DPDK's own driver") == 1
    assert driver_names(session, 2) == ["net_millrace", "mlx5_pci"] and "tx_dropped_too_long" not in session.xstats(1)


@pytest.mark.parametrize("devargs, says", [("rx_vec_on=0", "did you mean rx_vec_en?"),
                                           ("driver_name=mlx5", "give either net_millrace or mlx5_pci")])
def test_a_bad_device_argument_is_refused_with_the_cure(sim, devargs, says):
    program = sim([], plugin_testpmd(devargs=devargs))
    program.finish(None)
    assert says in program.output and "No probed ethernet devices" in program.output


@unsanitized("DPDK's programs lack its runtime")
def test_another_dpdk_is_refused_before_it_can_use_its_own_driver(tmp_path):
    shutil.copy(pkg_config_variable("plugin"), tmp_path)
    (tmp_path / "plugin-for-21.11.so").touch()
    result = host.run(*dpdk_testpmd(ports=0, eal=["--no-pci", "-d", "plugin.so"]),
                      LD_LIBRARY_PATH=f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '/')}")
    host.assert_refused(result, "this program has DPDK 2", "was built for 21.11", "-Ddpdk_sdk=")
    host.assert_refused(host.run("true", LD_PRELOAD=str(tmp_path / "plugin.so")), "--variable=plugin_archive")


@simulated_kernel_only("the host's huge pages")
def test_a_secondary_process_is_refused_with_the_reason(sim):
    cpus, shared = dpdk_eal()[0], f"--huge-dir $PWD/huge --file-prefix millrace-test -d {plugin()} -a {pci(0)}"
    script = f"""cd $RUNTIME_DIRECTORY; mkfifo done; mkdir huge; mount -t hugetlbfs -o pagesize=2M none huge
                 stdbuf -oL {need("dpdk-testpmd")} {cpus} {shared} -- --total-num-mbufs=2048 <done &
                 exec 3>done; read go
                 {need("dpdk-proc-info")} {shared} -- --stats; echo second ended; exec 3>&-; wait $!"""
    with host.page_settings_restored():
        host.add_pages(32)
        program = sim([], ["unshare", "--mount", "sh", "-c", script])
        program.wait_for_output("Press enter")
        program.type("")
        program.wait_for_output("serves no secondary one; use dpdk-telemetry.py")
        program.finish()


@not_on_a_linux_vf("sends nothing to its own address over the wire")
@pytest.mark.parametrize("allocation, devargs, path", [
    ("native", STRIDING + ",mprq_max_memcpy_len=0", "Striding Vector"), ("anon", "", "Vector"), ("xmem", "", "Vector"),
    ("xbuf", "", "Vector"), ("xbuf", "rx_vec_en=0,txqs_min_inline=0", "Scalar"), ("xbuf", STRIDING, "Vector"),
    ("native", "dv_flow_en=0", "Vector")])
def test_every_kind_of_memory_forwards(sim, tap, allocation, devargs, path):
    session = Console(sim(wires(tap.wire), plugin_testpmd("-i", "-a", f"--mp-alloc={allocation}", devargs=devargs)))
    assert f"Burst mode: {path}" in session.ask("show rxq info 0 0")
    tap.wait_until_forwarding()
    frames = [numbered_frame(number, 60 + number * 7 % 1455) for number in range(3000)]
    assert tap.exchange(frames) == frames
    assert session.run.finish()["objects_alive"] == {} or session.run.in_guest


def test_the_interface_keeps_its_mtu_until_the_program_asks_for_one(sim):
    command = ["sh", "-c", 'ip link set sim0 mtu 2000 && exec "$@"', "-",
               *plugin_testpmd("-i", "--disable-device-start")]
    session = Console(sim(wires("loop"), command))
    session.ask("set txpkts 1900", "set fwd rxonly", "port start 0", "start tx_first")
    session.wait_for_count(0, "tx_good_packets", 32)
    session.ask("stop", "port config mtu 0 1500", "start tx_first")
    session.wait_for_count(0, "tx_dropped_too_long", 32)


def test_vlan_offloads_change_while_the_port_is_stopped(sim, tap):
    session = Console(sim(wires(tap.wire), plugin_testpmd("-i", "--forward-mode=rxonly")))
    assert "while started; stop it first" in session.ask("vlan set strip on 0")
    session.ask("port stop 0", "vlan set strip on 0", "vlan set filter on 0", "port start 0", "set promisc 0 off",
                "rx_vlan add 7 0", "start")
    tap.send(*(frame[:12] + bytes([0x81, 0, 0, vlan]) + frame[12:]
               for vlan, frame in ((8, numbered_frame(0, 100)), (7, numbered_frame(1)))))
    session.wait_for_count(0, "rx_good_packets", 1)
    assert session.xstats(0)["rx_good_bytes"] == 64


@simulated_kernel_only("a card that is pulled")
@pytest.mark.removes_card
def test_a_removed_card_is_announced_and_detached(sim, tap):
    program = sim(["--port", tap.wire, "--fault", "remove@20"], plugin_testpmd("-i", "-a"))
    Console(program)
    wait_for(lambda: tap.send(numbered_frame(0)) or "Device is detached" in program.output, lambda: program.output)
    assert "device removal event" in program.output
    program.finish()


def test_a_program_with_dpdk_linked_in_takes_the_archive(sim, taps, tmp_path):
    plugin()
    source = Path("/usr/share/dpdk/examples/skeleton/basicfwd.c")
    if not source.exists():
        pytest.skip("needs the package dpdk-doc")
    dpdk = run("pkg-config", "--static", "--cflags", "--libs", "libdpdk").replace("-lsystemd", "")  # unused, and absent
    run("cc", *SANITIZERS, source, "-o", tmp_path / "program", *shlex.split(pkg_config_variable("plugin_archive")),
        *shlex.split(dpdk))
    left, right = taps(2)
    program = sim(wires(left.wire, right.wire), [tmp_path / "program", *dpdk_eal(ports=2, lcores=1)])
    program.wait_for_output(f"drives {pci(1)}")
    right.wait_until_forwarding(left)
