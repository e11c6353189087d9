"""What a port receives, and what it says of each frame."""

import time

import pytest
from harness import not_on_a_linux_vf
from port_frames import (ELSEWHERE, Hash, Rx, RxOffload, assortment, ether, frames_of, noise, numbered, plain, tagged,
                         toeplitz, v4, v6)
from port_rig import both_backends, cabled, every_card, on_cards, one_card, refused, simulated_only
from scapy.layers.inet import ICMP, TCP, UDP, IPOption_LSRR
from scapy.layers.inet6 import HAO, IPv6ExtHdrDestOpt, IPv6ExtHdrRouting, IPv6ExtHdrSegmentRouting

STRIDING = "mprq_en=1,rxqs_min_mprq=1"

# From Microsoft's "Verifying the RSS Hash Calculation": source, destination, their ports, and the hashes of the
# addresses alone and with the ports.
KEY = bytes.fromhex("6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa")
VECTORS = [
    ("66.9.149.187", "161.142.100.80", 2794, 1766, 0x323E8FC2, 0x51CCC178),
    ("199.92.111.2", "65.69.140.83", 14230, 4739, 0xD718262A, 0xC626B0EA),
    ("24.19.198.95", "12.22.207.184", 12898, 38024, 0xD2D0A5DE, 0x5C2B394A),
    ("3ffe:2501:200:1fff::7", "3ffe:2501:200:3::1", 2794, 1766, 0x2CC18CD5, 0x40207D3D),
    ("3ffe:501:8::260:97ff:fe40:efab", "ff02::1", 14230, 4739, 0x0F0C461C, 0xDDE51BBF),
]


def flow(source, destination, source_port, destination_port, transport=UDP, to=None, **fields):
    network = (v6 if ":" in source else v4)(src=source, dst=destination, **fields)
    ports = ICMP() if transport is ICMP else transport(sport=source_port, dport=destination_port)
    return bytes((ether(to) if to else ether()) / network / ports / noise(30))


def many_flows(count):
    return [(f"198.18.{n}.1", f"198.19.0.{n * 7 % 256}", 1024 + 13 * n, 2000 + n) for n in range(count)]


def placed(packets):
    return {packet.frame: (packet.queue, packet.hash if packet.flags & Rx.rss_hash else None) for packet in packets}


@every_card
@pytest.mark.parametrize("path", ["", "rx_vec_en=0", STRIDING])
def test_type_checksums_and_tag_are_those_that_scapy_put_there(card, path):
    # Runs of like frames, which a card may compress, and then a mixture.
    expected = [each for each in assortment() for _ in range(9)] + assortment()
    frames = [frame for frame, _, _ in expected]
    with cabled(card, path) as rig:
        rig.start(rx_offloads=RxOffload.checksums | RxOffload.vlan_strip)
        for packet, (frame, kind, flags) in zip(rig.carry(frames), expected):
            if frame[12:14] == b"\x81\x00":
                assert tagged(packet.frame, packet.vlan_tci) == frame
                flags |= Rx.vlan | Rx.vlan_stripped
            else:
                assert packet.frame == frame
            assert (packet.type, packet.flags & ~int(Rx.external), packet.port) == (kind, flags, 1), frame.hex()

        rig.start()
        got = [(packet.frame, packet.type, packet.flags & ~int(Rx.external)) for packet in rig.carry(frames)]
        assert got == [(frame, kind, 0) for frame, kind, _ in expected]


def doubtful_checksums(size):
    """Frames for which the card clears an "ok" bit, each with the "bad" flags that it truly deserves."""
    data = noise(size)
    srh = IPv6ExtHdrSegmentRouting(addresses=["2001:db8::9", "2001:db8::2"], segleft=1)
    return [(bytes(ether() / layers), flags) for layers, flags in [
        (v6() / srh / TCP() / data, 0),
        (v6() / srh / UDP() / data, 0),
        (v6() / srh / TCP(chksum=1) / data, Rx.l4_bad),
        (v6() / IPv6ExtHdrRouting(addresses=["2001:db8::9"], segleft=1) / UDP() / data, 0),
        (v6() / IPv6ExtHdrDestOpt(options=[HAO(hoa="2001:db8::7")]) / TCP() / data, 0),
        (v4(options=[IPOption_LSRR(routers=["198.18.0.9"])]) / TCP() / data, 0),
        (v6() / UDP(chksum=0) / data, 0),  # as tunnels may send it
        (v4(len=9000) / UDP() / data, 0),  # cut short
        (v4() / TCP(chksum=1) / data, Rx.l4_bad),
        (v4(chksum=1) / UDP() / data, Rx.ip_bad),
    ]]


@both_backends
@pytest.mark.parametrize("path, size", [("", 40), ("rx_vec_en=0", 40), ("rxq_cqe_comp_en=0", 40), ("", 2500),
                                        (STRIDING, 40), (STRIDING, 1000), (f"{STRIDING},rx_vec_en=0", 1000)])
def test_a_checksum_is_called_bad_only_if_it_is(card, path, size):
    expected = [each for each in doubtful_checksums(size) for _ in range(9)] + doubtful_checksums(size)
    jumbo = {"mtu": 3000} if size > 1400 else {}
    with cabled(card, path) as rig:
        rig.start(rx_offloads=RxOffload.checksums | (RxOffload.scatter if jumbo else 0), **jumbo)
        got = rig.carry([frame for frame, _ in expected], burst=5)
        assert [(packet.frame, packet.flags & (Rx.ip_bad | Rx.l4_bad)) for packet in got] == expected


@every_card
def test_the_vlan_filter_takes_no_service_tag(card):
    with cabled(card) as rig:
        _, receiver = rig.start(promiscuous=False, rx_offloads=RxOffload.vlan_filter)
        receiver.set_filter(vlans=[7])
        own = plain(60, destination=receiver.mac())
        service = [frame[:12] + b"\x88\xa8" + vlan.to_bytes(2, "big") + frame[12:]
                   for frame in (own, tagged(own, 7), plain(60, destination="ff:ff:ff:ff:ff:ff")) for vlan in (7, 8)]
        assert frames_of(rig.carry([*service, tagged(own, 7), own], count=2)) == [tagged(own, 7), own]


@one_card
@pytest.mark.parametrize("path", ["", "rx_vec_en=0", STRIDING, "rxq_pkt_pad_en=1"])
def test_every_burst_size_receives_every_frame(card, path):
    frames = [plain(60 + 21 * n, n) for n in range(70)]
    with cabled(card, path) as rig:
        rig.start()
        for burst in [*range(1, 10), 15, 17, 31, 33, 64, 1000]:
            packets = rig.carry(frames, burst=burst)
            assert frames_of(packets) == frames
            assert min(packet.headroom for packet in packets) >= 128


@every_card
def test_hashes_are_the_published_ones_for_each_choice_of_types(card):
    ip = Hash.ipv4 | Hash.ipv6
    with cabled(card) as rig:
        _, receiver = rig.start(rx_queues=4, rx_descriptors=64, key=KEY)
        for types in (ip | Hash.ipv4_tcp | Hash.ipv4_udp | Hash.ipv6_tcp | Hash.ipv6_udp, ip,
                      Hash.ipv4_udp | Hash.ipv6_tcp, Hash.ipv6 | Hash.ipv4_tcp, Hash(0)):
            receiver.set_rss(types=types, key=KEY)
            expected = {plain(60): None}
            for *ends, alone, with_ports in VECTORS:
                version = "ipv6" if ":" in ends[0] else "ipv4"
                fallback = alone if Hash[version] & types else None
                for transport in (TCP, UDP):
                    chosen = Hash[f"{version}_{transport.__name__.lower()}"] & types
                    expected[flow(*ends, transport)] = with_ports if chosen else fallback
                if version == "ipv4":
                    expected[flow(*ends, ICMP)] = expected[flow(*ends, flags="MF")] = fallback
            assert placed(rig.carry(list(expected))) == {
                frame: ((value or 0) % 4, value) for frame, value in expected.items()
            }, types


@every_card
def test_any_number_of_queues_and_changes_of_table_and_key(card):
    assert all(toeplitz(KEY, *vector[:4]) == vector[5] for vector in VECTORS)
    flows = {flow(*ends): ends for ends in many_flows(60)}

    def check(key, table):
        hashes = {frame: toeplitz(key, *ends) for frame, ends in flows.items()}
        assert placed(rig.carry(list(flows))) == {
            frame: (table[value % len(table)], value) for frame, value in hashes.items()
        }

    with cabled(card) as rig:
        for queues in (3, 7, 12):
            _, receiver = rig.start(rx_queues=queues, rx_descriptors=128)
            config = receiver.config()
            shares = [config["table"].count(queue) for queue in range(queues)]
            assert sum(shares) == 512 and max(shares) - min(shares) == 1
            check(bytes.fromhex(config["key"]), config["table"])
        largest = [n * n % 12 for n in range(receiver.info.max_rss_table)]
        for key, table in ((KEY, [11, 0, 5, 5]), (noise(40), [11, 0, 5, 5]), (noise(40), largest), (KEY, [9])):
            receiver.set_rss(key=key, table=table)
            check(key, table)
        receiver.stop()
        receiver.start()
        check(KEY, [9])


@both_backends
def test_one_option_puts_both_directions_on_one_queue(card):
    flows = many_flows(30) + [vector[:4] for vector in VECTORS]
    with cabled(card) as rig:
        rig.start(rx_queues=5, rx_descriptors=128, symmetric=True)
        for transport in (TCP, UDP):
            there = [flow(*ends, transport) for ends in flows]
            back = [flow(b, a, q, p, transport) for a, b, p, q in flows]
            where = placed(rig.carry(there + back))
            assert [where[frame] for frame in there] == [where[frame] for frame in back]
            assert len({queue for queue, _ in where.values()}) == 5


@both_backends
def test_multicast_is_hashed_by_its_ports_through_every_change_of_filter(card):
    *ends, _, with_ports = VECTORS[0]
    group = "01:00:5e:00:01:02"
    frames = [flow(*ends, to=address) for address in (group, "ff:ff:ff:ff:ff:ff", "33:33:00:00:00:01")]
    with cabled(card) as rig:
        _, receiver = rig.start(rx_offloads=RxOffload.rss_hash | RxOffload.vlan_filter, key=KEY, promiscuous=False)
        for setting in ({"addresses": [group]}, {"all_multicast": True}, {"addresses": [group], "vlans": [1, 2]},
                        {"promiscuous": True}, {"all_multicast": True, "vlans": [3]}, {"addresses": [group]}):
            receiver.set_filter(**setting)
            assert [packet.hash for packet in rig.carry(frames)] == [with_ports] * 3, setting


@one_card
def test_a_wrong_rss_setting_is_refused_and_the_old_one_stands(card):
    with cabled(card) as rig:
        _, receiver = rig.start(rx_queues=2, key=KEY)
        for setting, words in (({"key": noise(52)}, ["52 bytes", "40 bytes"]),
                               ({"key": KEY, "symmetric": True}, ["both directions"]),
                               ({"table": [0, 1, 0]}, ["3 entries", "power of two"]),
                               ({"table": [0, 2]}, ["queue 2", "2 receive queues"]),
                               ({"types": 1 << 6}, ["hash type", "ipv4-tcp"])):
            with refused(*words):
                receiver.set_rss(**setting)
        assert rig.carry([flow(*VECTORS[0][:4])])[0].hash == VECTORS[0][5]


def admitted(rig, frames):
    """Those of the frames that get in. A broadcast, which always does, follows them."""
    last = plain(61, destination="ff:ff:ff:ff:ff:ff")
    rig.sender.send([*frames, last])
    return list(iter(lambda: rig.receiver.receive(1)[0].frame, last))


@every_card
def test_addresses_and_modes_choose_the_frames(card):
    with cabled(card) as rig:
        _, receiver = rig.start(promiscuous=False)
        addresses = {"own": receiver.mac(), "broadcast": "ff:ff:ff:ff:ff:ff", "ipv6": "33:33:00:00:00:fb",
                     "second": "02:4d:52:00:00:10", "third": "02:4d:52:00:00:11",
                     "group": "01:00:5e:00:01:02", "other group": "01:00:5e:00:01:03"}
        names = {plain(60, destination=address): name for name, address in addresses.items()}

        def check(*beyond_the_usual):
            # The host of a virtual function passes on only the IPv6 groups that it has asked for.
            ipv6 = ["ipv6"] if beyond_the_usual or not rig.has_host else []
            assert sorted(names[frame] for frame in admitted(rig, list(names))) == sorted(
                ["own", "broadcast", *ipv6, *beyond_the_usual])

        check()
        listed = [addresses[name] for name in ("second", "group", "group", "own", "broadcast", "ipv6")]
        receiver.set_filter(addresses=listed)
        check("second", "group")
        receiver.set_promiscuous(on=True)
        check("second", "third", "group", "other group")
        receiver.set_promiscuous(on=False)
        receiver.stop()
        receiver.start()
        check("second", "group")
        receiver.set_filter(addresses=listed, all_multicast=True)
        check("second", "group", "other group")
        receiver.set_filter()
        check()
        receiver.mac(to=addresses["third"])
        assert [names[frame] for frame in admitted(rig, list(names))] == [
            "broadcast", *["ipv6"] * (not rig.has_host), "third"]


@both_backends
def test_a_port_does_not_get_its_own_frames_back_while_another_program_has_it_open(card):
    with cabled(card) as rig:
        assert rig.probe_again() == 2
        _, receiver = rig.start()
        own = [plain(60, destination=address) for address in ("ff:ff:ff:ff:ff:ff", "01:00:5e:00:01:02", ELSEWHERE)]
        receiver.send(own)
        receiver.drain()
        assert frames_of(rig.carry([plain(61)])) == [plain(61)]


@not_on_a_linux_vf("has shorter lists, which test_linux_hosts.py tries")
@one_card
def test_the_longest_address_list_works_and_a_longer_one_is_refused(card):
    with cabled(card) as rig:
        _, receiver = rig.start(promiscuous=False)
        groups = [f"01:00:5e:01:{n >> 8:02x}:{n & 255:02x}" for n in range(receiver.info.max_addresses + 1)]
        receiver.set_filter(addresses=groups[:-1])
        with refused(str(receiver.info.max_addresses), "all-multicast"):
            receiver.set_filter(addresses=groups)
        frames = [plain(60, destination=group) for group in (groups[0], *groups[-2:])]
        assert admitted(rig, frames) == frames[:2]


@every_card
def test_the_vlan_filter_takes_untagged_frames_and_the_listed_ids(card):
    with cabled(card) as rig:
        _, receiver = rig.start(promiscuous=False, rx_offloads=RxOffload.vlan_filter)
        bare = plain(60, destination=receiver.mac())
        frames = {tci: tagged(bare, tci) for tci in (0xA000, 5, 0xE005, 6, 4094)}
        for vlans, taken in (([], []), ([5, 4094, 5], [5, 0xE005, 4094]), ([0, 6], [0xA000, 6])):
            receiver.set_filter(vlans=vlans)
            assert admitted(rig, [bare, *frames.values()]) == [bare, *(frames[tci] for tci in taken)]
        with refused("4096", "0 to 4095"):
            receiver.set_filter(vlans=[4096])
        receiver.set_promiscuous(on=True)
        assert admitted(rig, list(frames.values())) == list(frames.values())


@every_card
@pytest.mark.parametrize("path, buffer_bytes", [("", 2176), ("", 512), (STRIDING, 2176)])
def test_jumbo_frames_come_whole_up_to_the_largest_mtu(card, path, buffer_bytes):
    with cabled(card, path, buffer_bytes=buffer_bytes) as rig:
        mtu = rig.receiver.info.max_mtu
        rig.start(mtu=mtu, rx_offloads=RxOffload.scatter, rx_descriptors=1024)
        edges = [n * buffer_bytes - 128 + step for n in (1, 2, 3, 4) for step in (-1, 0, 1)]
        frames = [plain(length, length) for length in (60, *edges, 9014, mtu + 14)] + [tagged(plain(mtu + 14), 9)]
        for _ in range(5):
            packets = rig.carry(frames)
            assert frames_of(packets) == frames
        if not path:
            assert [packet.segments for packet in packets] == [-(-(len(f) + 128) // buffer_bytes) for f in frames]


@one_card
def test_jumbo_frames_without_room_are_refused_with_the_cure(card):
    with cabled(card) as rig:
        with refused("MTU of 9000", "--enable-scatter", "9146 bytes"):
            rig.start(mtu=9000)
        _, receiver = rig.start(mtu=1500)
        with refused("MTU of 9000", "scatter"):
            receiver.mtu(to=9000)
        assert rig.sender.mtu(to=2030) == receiver.mtu(to=2030) == receiver.kernel_view()["mtu"] == 2030
        assert frames_of(rig.carry([plain(2044)])) == [plain(2044)]


@every_card
@pytest.mark.parametrize("path, offloads, too_long", [("", 0, 2049), ("rx_vec_en=0", 0, 2049),
                                                      ("", RxOffload.scatter, 4225)])
def test_an_oversized_frame_costs_only_itself(card, path, offloads, too_long):
    with cabled(card, path) as rig:
        sender, receiver = rig.start(mtu=3000 if offloads else 1500, rx_offloads=offloads)
        sender.mtu(to=9000)
        rig.shell(f"ip link set dev {receiver.info.interface} mtu 9000")  # behind the port's back
        try:
            good, big = [*numbered(20), plain(too_long - 1)], plain(too_long)
            for frames in ([big, *good], [*good[:9], big, big, big, *good[9:]], [*good, big], good):
                assert frames_of(rig.carry(frames, count=len(good))) == good
        finally:
            rig.shell(f"ip link set dev {receiver.info.interface} mtu {3000 if offloads else 1500}")
        assert receiver.drops() == {"rx_dropped_too_long": 5}
        assert receiver.last_error()["syndrome"] == "local length error"
        assert "queue_failed" not in [event["kind"] for event in receiver.events()]


@every_card
def test_striding_packets_outlast_their_ring_and_can_be_sent_on(card):
    frames = [plain(200 + 13 * n, n) for n in range(100)]
    with cabled(card, STRIDING + ",mprq_log_stride_num=4,mprq_max_memcpy_len=256", packets=4096) as rig:
        _, receiver = rig.start(rx_descriptors=128)
        assert "Striding" in receiver.burst_mode()
        first = rig.carry(frames, then="hold")
        assert [bool(packet.flags & Rx.external) for packet in first] == [len(frame) > 256 for frame in frames]
        for _ in range(19):
            last = rig.carry(frames, then="hold")
        assert not any(packet.flags & Rx.external for packet in last), "with every buffer held, frames are copied"
        rig.start(rx_descriptors=128)
        assert [bytes.fromhex(each["frame"]) for each in rig.release(show=True)] == frames * 20
        rig.carry(frames, then="stage")
        receiver.stop()
        receiver.start()
        assert rig.sender.send() == len(frames)
        assert frames_of(receiver.receive(len(frames))) == frames


def check_timestamps(rig, seconds=0.0):
    """Each stamp must lie between the system's times before the send and after the receive."""
    _, receiver = rig.start(rx_offloads=RxOffload.timestamp)
    slack, stamps, end = 2_000_000, [], time.monotonic() + seconds
    while len(stamps) < 40 or time.monotonic() < end:
        before = receiver.clock()["system"]  # a guest has a clock of its own
        packets = rig.carry(numbered(20))
        after = receiver.clock()["system"]
        assert all(packet.flags & Rx.timestamp for packet in packets)
        for packet in (packets[0], packets[-1]):
            assert before - slack <= receiver.clock(stamp=packet.timestamp)["system"] <= after + slack
        stamps += [packet.timestamp for packet in packets]
        time.sleep(seconds / 20)
    assert stamps == sorted(set(stamps))
    first, last = (receiver.clock(stamp=stamp) for stamp in (stamps[0], stamps[-1]))
    assert last["nanoseconds"] - first["nanoseconds"] == pytest.approx(last["system"] - first["system"], abs=slack)
    return first, last


@on_cards("cx5-devx", "cx4lx-verbs", "cx7-devx")
@pytest.mark.parametrize("path", ["rxq_cqe_comp_en=1", STRIDING])
def test_timestamps_convert_to_system_time(card, path):
    with cabled(card, path) as rig:
        check_timestamps(rig, seconds=0.05)


@simulated_only("a choice of clocks")
@both_backends
@pytest.mark.parametrize("clock", [pytest.param("free-running", marks=pytest.mark.full), "real-time"])
def test_timestamps_cross_a_second(card, clock):
    with cabled(card, sim=f"--clock {clock}") as rig:
        first, last = check_timestamps(rig, seconds=1.1)
        assert first["real_time"] == (clock == "real-time")
        assert first["nanoseconds"] // 10**9 < last["nanoseconds"] // 10**9
