"""Hosts as people set them up, under the real kernel: pods, bonds, user namespaces and virtual functions."""

import contextlib
import json
import re

import pytest
from harness import BUILD, installed, need, wait_for
from port_frames import RxOffload, frames_of, numbered, plain
from port_rig import Port, Refusal, Rig

pytestmark = pytest.mark.linux

TESTPMD = f"{installed('millrace-testpmd')} --no-huge --no-telemetry -m 64"
CHECK = f"{installed('millrace-devbind')} --check"
# A pod's sysfs shows no interface of the host, and only a part of each RDMA device.
IN_A_POD = """unshare -nm sh -c 'mount -t sysfs none /sys && exec "$@"' sh"""


@pytest.fixture
def guest(sim, tmp_path):
    """Runs the steps of a shell script in one boot, and returns the output of each, which ends with its status."""

    def run(*options, **steps):
        for program in ("ip", "rdma"):
            need(program)
        script = "".join(f"echo '@@ {name}'; {{ {step}\n}} 2>&1; echo status $?\n" for name, step in steps.items())
        started = sim(["--linux", *options], ["sh", "-c", f"PATH=$PATH:/usr/sbin\n{script}"], cwd=tmp_path)
        started.process.stdin.close()
        for name in steps:
            started.wait_for_output(f"@@ {name}\n")
        started.finish()
        return dict(part.split("\n", 1) for part in started.output.split("@@ ")[1:])

    return run


class GuestRig(Rig):
    """The agent's answers come in one stream with its log."""

    def log(self):
        return self.process.output

    def exchange(self, lines):
        answers = []
        for line in lines:
            self.process.type(line.strip())
            while not (answer := self.process.wait_for_output("\n")).startswith("{"):
                pass
            answers.append(json.loads(answer))
        for answer in answers:
            if "error" in answer:
                raise Refusal(answer["error"], answer["errno"])
        return [answer["result"] for answer in answers]


@pytest.fixture
def agent(sim, tmp_path):
    """Opens two devices, after a shell script. Port numbers follow the PCI addresses."""

    @contextlib.contextmanager
    def start(options, devices, script=":", within=""):
        command = f"{BUILD}/test/ethdev/port-agent --no-huge --no-telemetry -a {devices[0]} -a {devices[1]}"
        script = f"PATH=$PATH:/usr/sbin; {script}; exec {within} {command}"
        rig = GuestRig(sim(["--linux", *options.split()], ["sh", "-ec", script], cwd=tmp_path), None, None)
        rig.make_pool(packets=2048, buffer_bytes=2176)
        rig.sender, rig.receiver = Port(rig, 0), Port(rig, 1)
        yield rig
        rig.process.finish()

    return start


def error_in(output):
    assert output.endswith("status 1\n"), output
    return re.findall(r"^millrace-testpmd: error: (.*)", output, re.M)[-1]


def stops_in(output):
    return "".join(re.findall(r"^  STOP .*\n.*", output, re.M))


def test_a_second_program_with_default_settings_starts_on_a_port(guest):
    seen = guest(
        first=f"mkfifo /run/in; {TESTPMD} -a sim0 -- -i </run/in >/run/first 2>&1 & exec 3>/run/in; "
              "until grep -q 'testpmd>' /run/first; do sleep 0.1; done",
        second=f"{TESTPMD} -a mlx5_0",
        end="exec 3>&-; wait $!")
    assert "going on without" not in seen["second"] and seen["second"].endswith("status 0\n"), seen
    assert seen["end"] == "status 0\n"


@pytest.mark.full
def test_root_in_a_user_namespace_is_told_that_its_capabilities_do_not_count(guest):
    seen = guest(
        check=f"unshare -Ur {CHECK} sim0",
        devx=f"unshare -Ur {TESTPMD} -a sim0",
        verbs=f"unshare -Urn {TESTPMD} -a mlx5_0,dv_flow_en=0",
        memlock=f"prlimit --memlock=1000000 unshare -Ur {TESTPMD} -a sim0")
    assert "user namespace" in stops_in(seen.pop("check"))
    for output in seen.values():
        assert "user namespace" in error_in(output) and "hostUsers" in error_in(output)


@pytest.mark.full
def test_a_port_that_is_down_needs_the_right_to_bring_it_up(guest):
    as_in_the_recipes = "setpriv --bounding-set=-all,+net_raw,+ipc_lock"
    seen = guest(
        down="ip link set sim0 down",
        check=f"{as_in_the_recipes} {CHECK} sim0",
        start=f"{as_in_the_recipes} {TESTPMD} -a sim0",
        cured=f"ip link set sim0 up && {as_in_the_recipes} {CHECK} sim0 && {as_in_the_recipes} {TESTPMD} -a sim0")
    assert "ip link set sim0 up" in stops_in(seen["check"]) and "ip link set sim0 up" in error_in(seen["start"])
    assert seen["cured"].endswith("status 0\n"), seen["cured"]


@pytest.mark.full
def test_a_hardware_bond_is_one_port_under_any_name(guest):
    seen = guest(
        bond="ip link add bond7 type bond mode active-backup miimon 100 && "
             "for port in sim0 sim1; do ip link set $port down && ip link set $port master bond7; done && "
             "ip link set bond7 up && until rdma dev set mlx5_bond_0 name rocep0 2>/dev/null; do sleep 0.2; done",
        second=f"{TESTPMD} -a sim1",
        both=f"{TESTPMD} -a sim0 -a sim1",
        verbs=f"{TESTPMD} -a bond7,dv_flow_en=0",
        pod=f"{IN_A_POD} {TESTPMD} -a rocep0",
        second_in_a_pod=f"{IN_A_POD} {TESTPMD} -a 10000:00:00.1",
        check=CHECK,
        status=f"{installed('millrace-devbind')} -s")
    assert "hardware bond" in error_in(seen["second_in_a_pod"])
    for name in ("second", "both", "verbs", "pod"):
        assert seen[name].endswith("status 0\n") and "Port 0" in seen[name] and "Port 1" not in seen[name], seen[name]
    assert stops_in(seen["check"]) == "" and seen["check"].count("bond7 is one port") == 2
    assert "`- hardware bond bond7 mode=active-backup\n   |- 10000:00:00.0 if=sim0 mode=legacy\n" in seen["status"]


@pytest.mark.full
def test_a_virtual_function_reads_the_clock_that_stamps_its_frames(agent):
    # The card's clock is set far from the guest's, from which the kernel's copy on a virtual function starts.
    with agent("--vf trusted --model cx7", ["sim0", "sim1"], "date -s 2001-01-01 >/dev/null; "
               "for file in unbind bind; do echo 10000:00:02.0 >/sys/bus/pci/drivers/mlx5_core/$file; done; "
               "until [ -e /sys/class/net/sim1 ]; do sleep 0.1; done") as rig:
        _, receiver = rig.start(rx_offloads=RxOffload.timestamp)
        before = receiver.clock()
        (packet,) = rig.carry([plain(60, destination=receiver.mac())])
        assert before["real_time"] and before["nanoseconds"] < packet.timestamp < receiver.clock()["nanoseconds"]


@pytest.mark.full
def test_a_virtual_function_whose_interface_is_elsewhere_has_its_current_address(agent):
    script = ("ip link set pf0 vf 0 mac 00:00:00:00:00:00; ip link set sim0 address 02:00:00:00:07:00; "
              "ip link set sim1 address 02:00:00:00:07:01")
    with agent("--vf trusted", ["mlx5_0", "mlx5_1"], script, IN_A_POD) as rig:
        assert (rig.sender.mac(), rig.receiver.mac()) == ("02:00:00:00:07:00", "02:00:00:00:07:01")
        rig.start(promiscuous=False)
        rig.carry([plain(60, destination="02:00:00:00:07:01")])


@pytest.mark.full
def test_a_virtual_function_takes_no_more_addresses_than_the_switch_passes_on(agent):
    with agent("--vf trusted", ["sim0", "sim1"]) as rig:
        _, receiver = rig.start(promiscuous=False)
        for prefix in ("02:00:00:00:09", "01:00:5e:00:09"):
            addresses = [f"{prefix}:{number:02x}" for number in range(128)]
            with pytest.raises(Refusal, match="switch") as caught:
                receiver.set_filter(addresses=addresses)
            addresses = addresses[:int(re.search(r"give (\d+)", str(caught.value))[1])]
            assert len(addresses) > 120
            for _ in range(2):  # the old list makes room for the new
                receiver.set_filter(addresses=addresses)
            frames = [plain(60, destination=address) for address in addresses]
            missing = set(frames)
            wait_for(lambda: missing.difference_update(frames_of(rig.carry(frames, count=0))) or not missing,
                     lambda: f"frames for {len(missing)} more addresses")
        assert "will be dropped" not in rig.shell("dmesg")


@pytest.mark.full
def test_a_promiscuous_physical_function_gets_the_groups_that_its_virtual_functions_have_joined(agent):
    group = "01:00:5e:00:01:02"
    with agent("--vf untrusted", ["pf0", "pf1"], f"ip maddress add {group} dev sim1") as rig:
        _, receiver = rig.start()
        wait_for(lambda: rig.carry([plain(60, destination=group)], count=0), "a frame for the group")
        # More than the switch can list are no error here.
        receiver.set_filter(addresses=[group, *(f"02:00:00:00:09:{number:02x}" for number in range(200))])
        later = plain(99, destination=group)
        wait_for(lambda: later in frames_of(rig.carry([later], count=0)), "the group")
        assert "cannot reach" in rig.log()


@pytest.mark.full
def test_missed_frames_are_counted_in_a_pod_without_devx(agent):
    with agent("", ["mlx5_0,dv_flow_en=0", "mlx5_1,dv_flow_en=0"], within=IN_A_POD) as rig:
        sender, receiver = rig.start(rx_descriptors=64)
        assert sender.send(numbered(100)) == 100
        wait_for(lambda: receiver.counters()["rx_missed_errors"] == 36, receiver.counters)
