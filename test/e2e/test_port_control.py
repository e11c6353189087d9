"""Settings, statistics, restarts and device arguments."""

import contextlib
import json
import shlex

import pytest
from harness import LINUX, not_on_a_linux_vf, wait_for
from port_frames import RxOffload, TxOffload, frames_of, numbered, plain
from port_rig import both_backends, cabled, every_card, on_cards, one_card, refused, simulated_only

STRIDING = "mprq_en=1,rxqs_min_mprq=1"
PATHS = [("", {}), ("", {"mtu": 3000, "rx_offloads": RxOffload.scatter}), (STRIDING, {})]
every_ring = pytest.mark.parametrize("path, config", PATHS, ids=["plain", "scattered", "striding"])


def ethtool(port, option=""):
    lines = port.rig.shell(f"ethtool {option} {port.info.interface}").splitlines()
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def shared_settings(port):
    link, pause = port.kernel_view(), ethtool(port, "--show-pause")
    return {"mtu": link["mtu"], "mac": link["address"], "up": "UP" in link["flags"], "rx": pause["RX"],
            "tx": pause["TX"], "promiscuity": link["promiscuity"]}


@every_card
def test_the_device_info_agrees_with_the_kernels_tools(card):
    with cabled(card) as rig:
        _, port = rig.start()
        driver, kernel, link = ethtool(port, "--driver"), port.kernel_view(), port.link()
        assert (port.info.name, port.info.firmware) == (driver["bus-info"], driver["firmware-version"].split()[0])
        assert (port.mac().lower(), port.mtu()) == (kernel["address"], kernel["mtu"])
        assert (port.info.min_mtu, port.info.max_mtu) == (kernel["min_mtu"], kernel["max_mtu"])
        assert link["full_duplex"] and f"{link['megabits']}Mb/s" == ethtool(port)["Speed"]
        assert ("DevX is not allowed" in rig.log()) == (card.verbs and card.model != "physical")


@not_on_a_linux_vf("has no pause settings")
@both_backends
def test_close_puts_back_the_address_and_pause_and_leaves_the_link_and_a_raised_mtu(card):
    with cabled(card) as rig:
        port, interface = rig.receiver, rig.receiver.info.interface
        before = shared_settings(port)
        rig.shell(f"ip link set dev {interface} down")
        try:
            found = shared_settings(port)
            rig.start(mtu=1800)
            port.mtu(to=1900)
            port.mac(to="02:4d:52:00:00:77")
            pause = {name: found[way] == "off" for name, way in (("receive", "rx"), ("send", "tx"))}
            assert port.pause(**pause) == pause
            port.stop()
            other = {"on": "off", "off": "on"}
            assert shared_settings(port) == dict(found, mtu=1900, mac="02:4d:52:00:00:77", up=True,
                                                 rx=other[found["rx"]], tx=other[found["tx"]])
            port.close()
            assert shared_settings(port) == dict(found, mtu=1900, up=True)
        finally:
            rig.shell(f"ip link set dev {interface} mtu {before['mtu']} {'up' if before['up'] else 'down'}")


@simulated_only("an interface that may be left changed")
@one_card
def test_what_someone_else_changed_or_a_sigkill_left_stays_and_the_next_start_works(card):
    with cabled(card, killed=True) as rig:
        _, port = rig.start(mtu=1800)
        rig.shell("ip link set dev sim1 mtu 1700")
        port.close()
        assert port.kernel_view()["mtu"] == 1700

        script = r"make_pool packets=1024 buffer_bytes=2176\nopen port=1\nconfigure port=1 mtu=1600 promiscuous=1\n"
        agent = shlex.join(map(str, rig.agent))
        assert rig.shell(rf"printf '{script}start port=1\ndie\n' | {agent} >/dev/null; echo $?") == "137\n"
        assert (port.kernel_view()["mtu"], port.kernel_view()["promiscuity"]) == (1600, 0)
        port.open()
        rig.start()
        assert frames_of(rig.carry(numbered(5))) == numbered(5)


@every_card
def test_statistics_count_each_frame_under_dpdks_names(card):
    with cabled(card) as rig:
        sender, receiver = rig.start(rx_queues=2, table=[1])
        frames = numbered(10, 100) + [plain(200, destination="ff:ff:ff:ff:ff:ff")] * 3
        for turn in (1, 2):
            rig.carry(frames)
            for way, queue, port in (("tx", 0, sender), ("rx", 1, receiver)):
                expected = {f"{way}_good_packets": 13 * turn, f"{way}_good_bytes": 1600 * turn, f"{way}_errors": 0,
                            f"{way}_q{queue}_packets": 13, f"{way}_q{queue}_bytes": 1600}
                assert expected.items() <= port.counters().items()
                wait_for(lambda: port.counters()[f"{way}_broadcast_packets"] >= 3 * turn, "the counter")
                if not rig.has_host:  # who keeps the port's counters
                    wait_for(lambda: port.counters()[f"{way}_phy_packets"] >= 13 * turn, "the counter")
            if turn == 1:
                receiver.strays.clear()
                rig.start(rx_queues=2, table=[1])  # new queues count from 0, and the port carries on
        assert {"rx_missed_errors", "rx_mbuf_allocation_errors", "rx_out_of_buffer", "rx_unicast_bytes",
                "rx_multicast_packets", "rx_phy_crc_errors", "rx_phy_discard_packets", "rx_wqe_errors", "tx_phy_errors",
                "rx_pause_frames", "tx_pause_frames"} <= receiver.xstats().keys()
        assert ({"rx_queue_down", "rx_rule_drops"} <= receiver.xstats().keys()) != card.verbs
        sender.reset_stats()
        counters = sender.xstats()
        assert (counters["tx_good_packets"], counters["tx_q0_bytes"], counters["tx_broadcast_packets"]) == (0, 0, 0)


@simulated_only("a port that lets a program send pause frames")
@not_on_a_linux_vf("has no port counters")
@one_card
def test_pause_frames_are_counted(card):
    pause = bytes.fromhex("0180c2000001 024d52000001 8808 0001 0001").ljust(60, b"\0")
    with cabled(card) as rig:
        _, receiver = rig.start()
        rig.carry([pause, pause, plain(60)], count=1)
        assert (receiver.xstats()["rx_pause_frames"], receiver.drops()) == (2, {})


def wait_until_accounted_for(receiver, total, got):
    def accounted():
        got.extend(receiver.receive(0))
        return len(got) + receiver.counters()["rx_missed_errors"] >= total

    wait_for(accounted, lambda: f"{total} frames in {receiver.counters()}")


@both_backends
@every_ring
def test_an_empty_pool_is_survived_and_what_it_costs_is_counted(card, path, config):
    with cabled(card, path) as rig:
        sender, receiver = rig.start(rx_descriptors=128, **config)
        rig.empty_pool()
        frames, got = numbered(300), []
        sender.send(frames)
        wait_for(lambda: receiver.counters()["rx_missed_errors"] > 0, "the counter")
        got += receiver.receive(0, then="hold")
        assert receiver.counters()["rx_mbuf_allocation_errors"] > 0
        rig.release()
        wait_until_accounted_for(receiver, 300, got)
        assert frames_of(got) == [frame for frame in frames if frame in frames_of(got)]
        assert frames_of(rig.carry(numbered(50))) == numbered(50)


@both_backends
@every_ring
def test_a_stopped_queue_takes_nothing_and_starts_again(card, path, config):
    with cabled(card, path) as rig:
        sender, receiver = rig.start(**config)
        for turn in (1, 2, 3):
            sender.send(numbered(30))
            wait_for(lambda: receiver.waiting() >= 30, "the frames")
            assert frames_of(receiver.receive(11)) == numbered(11)
            receiver.stop_queue()
            sender.send(numbered(7))
            wait_for(lambda: receiver.counters()["rx_missed_errors"] >= 7 * turn, "the counter")
            assert (receiver.receive(0), rig.buffers_out()["receive"]) == ([], 0)
            assert receiver.drops()["rx_dropped_queue_stopped"] >= 19 * turn
            sender.stop_queue(direction="tx")
            assert (sender.send(numbered(1), once=True), rig.buffers_out()["send"]) == (0, 0)
            sender.start_queue(direction="tx")
            receiver.start_queue()
        assert frames_of(rig.carry(numbered(100))) == numbered(100)
        assert sender.drops() == {}


@every_card
def test_a_stop_sends_what_is_in_flight_and_a_port_can_be_reopened(card):
    with cabled(card) as rig:
        sender, receiver = rig.start()
        for turn in range(3):
            sender.send(numbered(100, first=turn))
            sender.stop()
            assert rig.buffers_out()["send"] == 0
            assert frames_of(receiver.receive(100)) == numbered(100, first=turn)
            if turn == 1:
                sender.close()
                sender.open()
                rig.start()
            sender.start()


@on_cards("cx6dx-devx", "cx4lx-verbs")
def test_ring_sizes_are_rounded_aloud_and_never_lowered(card):
    with cabled(card, packets=33000, buffer_bytes=256) as rig:
        most = min(rig.receiver.info.max_rx_descriptors, rig.sender.info.max_tx_descriptors)
        with refused("65536 receive descriptors", f"to {rig.receiver.info.max_rx_descriptors}"):
            rig.receiver.configure(rx_descriptors=65536)
        for asked, used, words in ((1, (32, 32), "rounded up to 32"), (100, (128, 128), "rounded up to 128"),
                                   (most - 1, (most, most), f"rounded up to {most}")):
            sender, receiver = rig.start(rx_descriptors=asked, tx_descriptors=asked, mtu=100)
            assert (receiver.config()["rx_descriptors"], sender.config()["tx_descriptors"]) == used
            assert words in rig.log()
            for _ in range(3):
                assert frames_of(rig.carry(numbered(20))) == numbered(20)


@simulated_only("its trace")
@one_card
def test_every_doorbell_record_has_a_cache_line_to_itself(card, tmp_path):
    with cabled(card, sim=f"--trace {tmp_path}/trace") as rig:
        rig.receiver.configure(rx_queues=3, tx_queues=3, rx_descriptors=32, tx_descriptors=32)
        rig.receiver.start()
    commands = [json.loads(line).get("fields", {}) for line in (tmp_path / "trace").read_text().splitlines()]
    records = [(fields[f"{part}dbr_umem_id"], fields[f"{part}dbr_addr"] // 64)
               for fields in commands for part in ("", "wq.") if f"{part}dbr_umem_id" in fields]
    assert len(set(records)) == len(records) == 12


@pytest.mark.full
@both_backends
def test_as_many_queues_as_advertised(card):
    with cabled(card, packets=33000) as rig:
        rx, tx = rig.receiver.info.max_rx_queues, rig.sender.info.max_tx_queues
        sender, receiver = rig.start(rx_queues=rx, tx_queues=tx, rx_descriptors=32, tx_descriptors=32, table=[rx - 1])
        sender.send(numbered(3), queue=tx - 1)
        assert [packet.queue for packet in receiver.receive(3)] == [rx - 1] * 3


@one_card
def test_a_wrong_call_is_refused_with_the_cure_and_changes_nothing(card):
    with cabled(card) as rig:
        port = rig.receiver
        with refused("not configured", "configure()"):
            port.start()
        with refused("open already"):
            port.open()
        with refused("no port 2"):
            rig.open(port=2)
        port.configure(rx_queues=5)
        with refused("2560 buffers", "2048 free", "2560 packets"):
            port.start()
        port.configure(promiscuous=True)
        for config, words in (({"rx_offloads": 1 << 5}, ["qinq_strip", "it has"]),
                              ({"tx_offloads": TxOffload.tso | 1 << 4}, ["send offload sctp_cksum"]),
                              ({"rx_queues": 5000}, [str(port.info.max_rx_queues)]),
                              ({"rx_queues": 0, "tx_queues": 0}, ["no queues"]),
                              ({"tx_descriptors": 0}, ["0 send descriptors"]),
                              ({"mtu": port.info.max_mtu + 1}, [f"to {port.info.max_mtu}"]),
                              ({"mtu": 67}, ["68 to"])):
            with refused(*words):
                port.configure(**config)
        assert port.config()["rx_queues"] == 1
        rig.start()
        for call, words in ((port.configure, ["stop it"]), (lambda: port.stop_queue(queue=1), ["no receive queue 1"]),
                            (lambda: port.mac(to="01:00:5e:00:00:01"), ["first byte is even"]),
                            (lambda: port.remove_callback(id=9), ["no callback 9"]), (port.idle, ["waitable"])):
            with refused(*words):
                call()
        assert frames_of(rig.carry(numbered(3))) == numbered(3)


@one_card
def test_callbacks_run_in_order_and_can_hold_packets_back(card):
    def endings(count=4, **how):
        return [packet.frame[-2:] for packet in rig.carry([plain(60)[:-2] + b".."] * 4, count, **how)]

    with cabled(card) as rig:
        sender, receiver = rig.start()
        sending = sender.add_callback(direction="tx", stamp=ord("t"))
        assert endings() == [b".t"] * 4
        first, second = (receiver.add_callback(stamp=ord(letter)) for letter in "ab")
        receiver.stop()
        receiver.start()
        assert endings() == [b"ab"] * 4
        receiver.remove_callback(id=second)
        assert endings() == [b"ta"] * 4
        receiver.remove_callback(id=first)
        sender.remove_callback(id=sending)
        assert endings() == [b".."] * 4
        sender.add_callback(direction="tx", keep=3)
        assert sender.send(numbered(10), once=True) == 3
        wait_for(lambda: receiver.waiting() >= 3, "the frames")
        receiver.add_callback(keep=1)
        assert len(receiver.receive(0)) <= 1 and receiver.waiting() == 0


@simulated_only("a known model")
@on_cards("cx6dx-devx", others=False)
@pytest.mark.parametrize("arguments, receiving, sending, said", [
    ("rx_vec_en=0,tx_vec_en=0,txq_mpw_en=0", "Scalar", "Scalar No MPW", ""),
    ("txq_inline_min=18,txq_mpw_en=1", "", "No MPW + INLINE", "txq_mpw_en has no effect"),
    ("mprq_en=1", "", "Enhanced MPW", "rxqs_min_mprq=1"),
    (f"{STRIDING},mprq_log_stride_size=16,mprq_log_stride_num=1", "Striding", "", "must be 6 to 13"),
    ("fdb_def_rule_en=0,probe_opt_en=1,txq_mem_algn=0,delay_drop=0", "", "", "txq_mem_algn has no meaning here"),
    ("dv_flow_en=0,dv_esw_en=0,class=eth", "", "", "dv_esw_en has no meaning here"),
])
def test_device_arguments_choose_the_burst_functions(card, arguments, receiving, sending, said):
    with cabled(card, arguments) as rig:
        sender, receiver = rig.start()
        assert receiving in receiver.burst_mode() and sending in sender.burst_mode(direction="tx")
        assert said in rig.log() and "DevX is not allowed" not in rig.log()
        assert frames_of(rig.carry(numbered(40, 300))) == numbered(40, 300)


@one_card
@pytest.mark.parametrize("arguments, words", [
    ("mprq_enn=1", ["unknown device argument 'mprq_enn'", "did you mean mprq_en"]),
    ("rx_vec_en=yes", ["rx_vec_en", "yes"]),
    ("rxq_cqe_comp_en=7", ["0 to 4"]),
    ("pd_handle=2", ["does not support pd_handle"]),
    ("cmd_fd=3", ["does not support cmd_fd"]),
    ("mprq_en=1,mprq_en=0", ["mprq_en", "1", "0"]),
])
def test_a_wrong_device_argument_ends_the_program(card, arguments, words):
    with refused("status 1", *words), cabled(card, arguments):
        pass


@simulated_only("a card that lacks the feature")
@on_cards("cx5-devx", "cx7-verbs", others=False)
@pytest.mark.parametrize("value, name", [(0x81, "enhanced layout"), (2, "format of compressed")])
def test_what_a_card_lacks_is_refused_by_name(card, value, name):
    with cabled(card, f"rxq_cqe_comp_en={value}") as rig, refused(name, "rxq_cqe_comp_en", "DevX" * card.verbs):
        rig.start()


@simulated_only("a virtual function")
@both_backends
@pytest.mark.parametrize("trust", ["trusted", "untrusted"])
def test_a_virtual_function_asks_its_host_and_explains_trust(card, trust):
    with cabled(card, sim=f"--vf {trust}") as rig:
        _, receiver = rig.start(promiscuous=False)
        group, own = plain(60, destination="01:00:5e:00:01:02"), plain(60, destination=receiver.mac())
        assert "trust" not in rig.log()

        def gets(frame):
            first = rig.carry([frame, own], count=1)[0].frame
            return first == frame and bool(receiver.receive(1))

        receiver.set_filter(addresses=["01:00:5e:00:01:02"])
        wait_for(lambda: gets(group), "the new filter")
        for mode, frame in (("all_multicast", group), ("promiscuous", plain(60))):
            receiver.set_filter(**{mode: True})
            wait_for(lambda: gets(frame) == (trust == "trusted"), "the new filter")
        assert "trust on" in rig.log()
        with refused("virtual function"):
            receiver.pause(send=not receiver.pause()["send"])
        receiver.stop()
        assert receiver.kernel_view()["promiscuity"] == 0


@simulated_only("a port whose interface is in another namespace")
@both_backends
def test_a_port_without_its_interface_runs_and_says_what_it_cannot_do(card):
    with cabled(card, sim="--deny netdev") as rig:
        _, receiver = rig.start()
        assert (receiver.info.interface, receiver.mtu()) == ("", 1500)
        if LINUX != "vf":  # which can ask to be promiscuous only through its interface
            assert frames_of(rig.carry(numbered(3))) == numbered(3)
        with refused("address without DevX") if card.verbs else contextlib.nullcontext():
            receiver.set_promiscuous(on=False)
        own = plain(60, destination="02:00:00:00:00:02")
        assert frames_of(rig.carry([own])) == [own]
        with refused("network namespace", "ip link set"):
            receiver.mtu(to=1400)


@simulated_only("missing rights")
@on_cards("cx6dx-verbs", others=False)
@pytest.mark.parametrize("right, words", [("net-raw", ["CAP_NET_RAW", "setcap"]),
                                          ("memlock=1000000", ["bytes", "ulimit -l"])])
def test_a_missing_right_is_named_without_devx_too(card, right, words):
    with refused(*words), cabled(card, sim=f"--deny {right}") as rig:
        rig.start()
