"""csum mode behind more VLAN tags than a card looks through."""
import pytest
from harness import mac, padded
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

ON_CARD = [f"csum set {kind} hw 0" for kind in ("ip", "tcp", "udp")]


def frames(tags, **checksum):
    link = Ether(src=mac(7), dst=mac(0))
    for _ in range(tags - 1):
        link /= Dot1AD(vlan=5)
    network = link / Dot1Q(vlan=6) / IP(src="192.0.2.1", dst="192.0.2.2", **checksum)
    return [padded(network / transport(sport=1, dport=2, **checksum) / bytes(range(51))) for transport in (UDP, TCP)]


@pytest.mark.parametrize("tags, commands, inserted", [
    (3, [], 0), (3, ON_CARD, 0), (8, ON_CARD, 0), (2, [*ON_CARD, "tx_vlan set 0 9"], 4),
], ids=["software", "card", "eight", "third inserted"])
def test_checksums_are_repaired(interactive, tap, tags, commands, inserted):
    session = interactive([tap.wire], "--forward-mode=csum", "--disable-device-start")
    session.ask(*commands, "port start all", "start")
    answers = tap.exchange(frames(tags, chksum=0x1234))
    assert [each[12 + inserted:] for each in answers] == [each[12:] for each in frames(tags)]
