"""What arrives at the far end of the cable must be what scapy would have built."""

import pytest
from harness import simulated_kernel_only
from port_frames import Tx, TxOffload, RxOffload, ether, frames_of, noise, numbered, plain, tagged, v4, v6
from port_rig import cabled, every_card, on_cards, one_card, simulated_only
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP
from scapy.layers.l2 import GRE, Dot1Q
from scapy.layers.vxlan import VXLAN

INLINE = "txqs_min_inline=0"
WAYS = ["", INLINE] + [
    pytest.param(way, marks=pytest.mark.full)
    for way in ("tx_vec_en=0,tx_db_nc=1", "txq_mpw_en=0", f"{INLINE},txq_mpw_en=0,txq_inline=900", "txq_inline_min=64")
]
TUNNELS = {Tx.vxlan: (UDP(sport=5000, chksum=0) / VXLAN(vni=7, flags=8) / ether(), 30), Tx.gre: (GRE(), 4)}


def spoilt(packet, *layers):
    """With wrong checksums in these layers, each given as a class and which of that class."""
    packet = packet.copy()
    for kind, number in layers:
        packet.getlayer(kind, number).chksum = 0xBAD
    return bytes(packet)


@every_card
@pytest.mark.parametrize("way", WAYS)
def test_a_mixture_of_lengths_chains_and_tags_arrives_in_order(card, way):
    packets, expected = [], []
    for n, length in enumerate([*range(60, 330), *range(330, 1514, 37), 1514]):
        frame = plain(length, n)
        pieces = [[], [], [], [1, 0, 12, 3], [18], [0, 14, length - 14], [length - 1]][n % 7]
        tag = {"flags": Tx.vlan, "vlan_tci": 0x2000 + n} if n % 5 == 0 else {}
        packets.append({"frame": frame, "pieces": pieces, **tag})
        expected.append(tagged(frame, tag["vlan_tci"]) if tag else frame)
    with cabled(card, way) as rig:
        sender, receiver = rig.start(tx_descriptors=32, tx_offloads=TxOffload.vlan_insert | TxOffload.multi_segment)
        for burst in (1, 7, 400):
            assert sender.send(packets, burst=burst) == len(packets)
            assert frames_of(receiver.receive(len(packets))) == expected
        sender.drain()
        assert rig.buffers_out()["send"] == 0


@every_card
@pytest.mark.parametrize("way", WAYS[:2])
def test_checksums_are_filled_in_only_where_asked(card, way):
    cases = []
    for start in (ether(), ether() / Dot1Q(vlan=3)):
        for transport, flag in ((TCP, Tx.tcp_checksum), (UDP, Tx.udp_checksum)):
            for network in (v4(), v4(options=[IPOption_NOP()] * 12)):
                packet, both = start / network / transport() / noise(41), [(IP, 1), (transport, 1)]
                wrong = spoilt(packet, *both)
                cases += [(wrong, Tx.ipv4 | Tx.ip_checksum | flag, bytes(packet))] * 3
                cases += [(wrong, 0, wrong), (wrong, Tx.ipv4 | Tx.ip_checksum, spoilt(packet, both[1]))]
            packet = start / v6() / transport() / noise(900)
            cases.append((spoilt(packet, (transport, 1)), Tx.ipv6 | flag, bytes(packet)))
    for tunnel, (headers, _) in TUNNELS.items():
        packet = ether() / v4() / headers / v4(src="10.0.0.1") / TCP() / noise(33)
        flags = tunnel | Tx.outer_ipv4 | Tx.outer_ip_checksum | Tx.ipv4 | Tx.ip_checksum | Tx.tcp_checksum
        cases.append((spoilt(packet, (IP, 1), (IP, 2), (TCP, 1)), flags, bytes(packet)))
    with cabled(card, way) as rig:
        rig.start(tx_offloads=TxOffload.checksums | TxOffload.outer_ipv4_checksum)
        got = rig.carry([{"frame": frame, "flags": flags} for frame, flags, _ in cases])
        assert frames_of(got) == [expected for _, _, expected in cases]


def segmented(headers, payload, size):
    """The frames that TCP segmentation makes: identifiers and sequence numbers count up, and only the last pushes."""
    frames = []
    for number, start in enumerate(range(0, len(payload), size)):
        packet = headers.copy()
        packet[TCP].seq += start
        packet[TCP].flags = "PA" if start + size >= len(payload) else "A"
        for layer in packet.iterpayloads():
            if isinstance(layer, IP):
                layer.id += number
        frames.append(bytes(packet / payload[start:start + size]).ljust(60, b"\0"))
    return frames


@every_card
def test_tso_makes_the_segments_that_scapy_would(card):
    tcp = TCP(seq=1000, flags="PA")
    longest_tcp = TCP(seq=1000, flags="PA", options=[("NOP", None)] * 40)
    ipv4 = {"flags": Tx.tso | Tx.ipv4 | Tx.ip_checksum, "l2_len": 14, "l3_len": 20, "l4_len": 20}
    cases = [
        (ether() / v4() / tcp, ipv4, 30000, 1460),
        (ether() / v4() / tcp, dict(ipv4, pieces=[10, 30, 20]), 1461, 1460),
        (ether() / v4() / tcp, ipv4, 100, 1460),
        (ether() / v4() / tcp, dict(ipv4, flags=ipv4["flags"] | Tx.vlan, vlan_tci=77), 3000, 1000),
        (ether() / v4(options=[IPOption_NOP()] * 40) / longest_tcp, dict(ipv4, l3_len=60, l4_len=60), 2000, 536),
        (ether() / v6() / tcp, dict(ipv4, flags=Tx.tso | Tx.ipv6, l3_len=40), 4000, 1440),
    ]
    for tunnel, (headers, length) in TUNNELS.items():
        flags = ipv4["flags"] | tunnel | Tx.outer_ipv4 | Tx.outer_ip_checksum
        fields = dict(ipv4, flags=flags, outer_l2_len=14, outer_l3_len=20, l2_len=length)
        cases.append((ether() / v4() / headers / v4(id=500) / tcp, fields, 3000, 1200))
    with cabled(card) as rig:
        rig.start(tx_offloads=TxOffload.tso | TxOffload.vxlan_tso | TxOffload.gre_tso | TxOffload.vlan_insert)
        for headers, fields, length, size in cases:
            expected = segmented(headers, noise(length), size)
            if "vlan_tci" in fields:
                expected = [tagged(frame, fields["vlan_tci"]) for frame in expected]
            packet = dict(fields, frame=spoilt(headers / noise(length), (TCP, 1)), tso_segsz=size)
            assert frames_of(rig.carry([packet], count=len(expected))) == expected, fields


@every_card
def test_a_packet_that_the_card_would_choke_on_is_explained_dropped_and_counted(card):
    tso = {"frame": bytes(ether() / v4() / TCP() / noise(3000)), "flags": Tx.tso | Tx.ipv4, "l2_len": 14, "l3_len": 20,
           "l4_len": 20, "tso_segsz": 1000}
    cases = [
        ({"frame": plain(14)[:13]}, "too_short", "shorter"),
        ({"frame": b""}, "too_short", "shorter"),
        ({"frame": plain(1519)}, "too_long", "MTU"),
        (dict(tso, tso_segsz=2000), "too_long", "MTU"),
        ({"frame": plain(1000), "pieces": [20] + [10] * 70}, "too_many_segments", "max_segments"),
        ({"frame": plain(100), "pieces": [50], "pkt_len": 101}, "bad_chain", "pkt_len"),
        (dict(tso, tso_segsz=0), "bad_segmentation", "tso_segsz"),
        (dict(tso, l4_len=0), "bad_segmentation", "header lengths"),
        (dict(tso, l3_len=200), "bad_segmentation", "192"),
        ({"frame": plain(500), "own_memory": True}, "unregistered_memory", "DmaMemory"),
    ]
    with cabled(card) as rig:
        sender, receiver = rig.start(mtu=1500, tx_offloads=TxOffload.tso)
        before, after = numbered(5), numbered(5, first=5)
        for packet, reason, cure in cases:
            sender.reset_stats()
            rig.stage([*before, packet, *after])
            outcome = sender.prepare()
            assert outcome["count"] == 5 and cure in outcome["problem"]
            assert sender.send() == 11
            assert frames_of(receiver.receive(10)) == before + after
            assert (sender.drops(), sender.counters()["tx_good_packets"]) == ({f"tx_dropped_{reason}": 1}, 10)
        assert sender.last_error(direction="tx") is None

        longest = {"frame": plain(1500), "pieces": [30] * (sender.info.max_segments - 1)}
        rig.stage([longest])
        assert sender.prepare() == {"count": 1, "problem": None}
        rig.stage([{"frame": plain(60), "flags": Tx.vlan}])
        assert "tx_offloads" in sender.prepare()["problem"]
        sender.send()
        assert frames_of(receiver.receive(2)) == [plain(1500), plain(60)]


@every_card
def test_a_short_frame_is_padded_or_counted_but_never_lost_in_silence(card):
    frames = [plain(length) for length in range(14, 60)]
    with cabled(card) as rig:
        sender, receiver = rig.start()
        sender.send(frames)
        refusals = sender.drops().get("tx_dropped_too_short", 0)
        assert refusals == (4 if "ConnectX-4" in sender.info.model else 0)
        got = frames_of(receiver.receive(len(frames) - refusals))
        assert [frame[:len(sent)] for frame, sent in zip(got, frames[refusals:])] == frames[refusals:]


@every_card
def test_the_applications_own_memory_is_sent_once_registered(card):
    packets = [{"frame": frame, "own_memory": True, "pieces": [100] * (n % 2)} for n, frame in
               enumerate(numbered(10, 400))]
    with cabled(card) as rig:
        sender, _ = rig.start()
        for turn in (1, 2):
            rig.register_own_memory(on=True)
            assert frames_of(rig.carry([*packets, plain(60)])) == [*numbered(10, 400), plain(60)]
            sender.drain()
            assert rig.own_memory_returns() == 2 * turn - 1
            rig.register_own_memory(on=False)
            sender.send(packets[:1])
            assert sender.drops() == {"tx_dropped_unregistered_memory": turn}


@every_card
@pytest.mark.parametrize("way", WAYS[:2])
def test_cleanup_returns_the_one_packet_of_an_idle_queue(card, way):
    with cabled(card, way) as rig:
        sender, _ = rig.start(tx_offloads=TxOffload.fast_free)
        rig.carry([plain(64)])
        assert sender.in_flight() == rig.buffers_out()["send"] == (0 if way == INLINE else 1)
        sender.drain()
        assert (rig.buffers_out()["send"], sender.cleanup()) == (0, 0)

        assert sender.send([{"frame": plain(64), "times": 40}]) == 40  # one buffer, so fast free must stand aside
        assert frames_of(rig.receiver.receive(40)) == [plain(64)] * 40


@on_cards("cx6dx-devx", "cx6dx-verbs")
def test_each_of_many_send_queues_works(card):
    with cabled(card) as rig:
        sender, receiver = rig.start(tx_queues=19, tx_descriptors=64, rx_offloads=RxOffload.checksums)
        for queue in range(19):
            sender.send(numbered(queue + 1, 100), queue=queue)
            assert frames_of(receiver.receive(queue + 1)) == numbered(queue + 1, 100)
        counters = sender.counters()
        assert [counters[f"tx_q{queue}_bytes"] for queue in range(19)] == list(range(100, 2000, 100))


@one_card
@pytest.mark.parametrize("arguments, limit", [
    ("txq_inline_mpw=200", None),
    (f"{INLINE},txq_inline_mpw=300", 300),
    (f"{INLINE},txq_max_inline_len=400", 400),
    (f"{INLINE},txq_mpw_en=0,txq_inline_max=150", 150),
    (f"{INLINE},txq_mpw_en=0,txq_inline=400", 400),
])
def test_frames_are_inlined_up_to_the_threshold(card, arguments, limit):
    # What is inlined needs no registration, which shows from outside which frames were.
    with cabled(card, arguments) as rig:
        sender, receiver = rig.start()
        assert ("INLINE" in sender.burst_mode(direction="tx")) == bool(limit)
        sender.send([{"frame": plain(length), "own_memory": True} for length in (limit or 200, (limit or 200) + 1)])
        assert frames_of(receiver.receive(1 if limit else 0)) == ([plain(limit)] if limit else [])
        assert sender.drops() == {"tx_dropped_unregistered_memory": 1 if limit else 2}


@simulated_only("a refusal of either kind of doorbell page")
@one_card
@pytest.mark.parametrize("kind, arguments", [
    ("uar-bf", ""),
    pytest.param("uar-nc", "tx_db_nc=1", marks=simulated_kernel_only("a refusal that Linux never gives"))])
def test_either_kind_of_doorbell_page_will_do(card, kind, arguments):
    with cabled(card, arguments, sim=f"--deny {kind}") as rig:
        rig.start(waitable=True)
        rig.stage(numbered(20))
        assert rig.receiver.sleep_and_receive(sender=0, how="level")["received"] == 20
