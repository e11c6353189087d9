"""Sleeping until frames come; link changes, removal and failed queues."""

import itertools

import pytest
from harness import pci, simulated_kernel_only, wait_for
from port_frames import RxOffload, assortment, frames_of, noise, numbered, plain
from port_rig import Card, Refusal, both_backends, cabled, every_card, one_card, refused, simulated_only

faults = simulated_only("fault injection")


@every_card
def test_no_wake_up_is_lost(card):
    with cabled(card) as rig:
        _, receiver = rig.start(waitable=True)
        for how in ("level", "edge", "idler"):
            rig.stage(numbered(60))
            outcome = receiver.sleep_and_receive(sender=0, how=how)
            assert outcome["received"] == 60
            assert outcome["turns"] < 600, "it spun rather than slept"
            receiver.stop_queue()
            receiver.start_queue()


@both_backends
def test_an_idle_loop_sleeps_even_with_a_queue_stopped(card):
    with cabled(card) as rig:
        _, receiver = rig.start(waitable=True, rx_queues=2)
        rig.carry(numbered(10))
        assert receiver.idle(milliseconds=150) < 20
        receiver.stop_queue(queue=1)
        assert receiver.idle(milliseconds=150) < 20


@both_backends
def test_the_far_ends_going_down_and_up_arrives_as_events(card):
    with cabled(card) as rig:
        sender, receiver = rig.start()
        ups = [event["kind"] for event in receiver.events()].count("link_up")
        rig.shell(f"ip link set dev {rig.cable_end(sender)} down")
        try:
            receiver.wait_for_event("link_down")
            assert receiver.link() == {"up": False, "megabits": 0, "full_duplex": False}
        finally:
            rig.shell(f"ip link set dev {rig.cable_end(sender)} up")
        receiver.wait_for_event("link_up", count=ups + 1)
        rig.wait_for_link()
        assert frames_of(rig.carry(numbered(5))) == numbered(5)


@faults
@every_card
@pytest.mark.parametrize("path, config", [("", {}), ("", {"mtu": 3000, "rx_offloads": RxOffload.scatter}),
                                          ("mprq_en=1,rxqs_min_mprq=1", {})], ids=["plain", "scattered", "striding"])
def test_a_failed_receive_queue_is_reported_and_recovers(card, path, config):
    with cabled(card, path) as rig:
        sender, receiver = rig.start(rx_queues=2, table=[1], waitable=True, **config)
        for turn in (1, 2):
            rig.fault(what="rx-error@14")
            assert frames_of(rig.carry(numbered(14), count=13)) == numbered(13)
            error = receiver.wait_for_event("queue_recovered", turn, meanwhile=lambda: receiver.receive(0))["error"]
            assert error == receiver.last_error(queue=1) == receiver.wait_for_event("queue_failed", turn)["error"]
            assert (error["direction"], error["queue"], error["syndrome"]) == ("rx", 1, "local queue operation error")
            assert error["descriptor"] == (0 if path else 13)
            assert receiver.drops() == {"rx_dropped_queue_error": turn}
        assert "receive queue 1: local queue operation error" in rig.log()
        assert frames_of(rig.carry(numbered(200))) == numbered(200)


@faults
@every_card
def test_a_failed_send_queue_is_reported_and_recovers_and_every_packet_is_accounted_for(card):
    with cabled(card, "txq_mpw_en=0") as rig:
        sender, receiver = rig.start(tx_queues=2)
        rig.fault(what="tx-error@6")
        taken = sender.send(numbered(20), queue=1, once=True)
        error = sender.wait_for_event("queue_recovered", meanwhile=lambda: sender.cleanup(queue=1))["error"]
        assert (error["direction"], error["queue"], error["descriptor"]) == ("tx", 1, 5)
        assert error["syndrome"] != "work request flushed"
        assert (sender.drops(), sender.counters()["tx_good_packets"]) == ({"tx_dropped_queue_error": taken - 5}, 5)
        assert rig.buffers_out()["send"] == 0
        sender.send(numbered(100), queue=1)
        assert frames_of(receiver.receive(105)) == numbered(5) + numbered(100)


@faults
@one_card
@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_repair_that_the_firmware_refuses_is_tried_again(card, step):
    with cabled(card) as rig:
        sender, receiver = rig.start()
        rig.fault(what="rx-error@1")
        sender.send([plain(60)])
        wait_for(lambda: receiver.waiting() > 0, "the frames")
        rig.fault(what=f"command@{step},port=1")
        receiver.wait_for_event("queue_recovered", meanwhile=lambda: receiver.receive(0))
        assert frames_of(rig.carry(numbered(40))) == numbered(40)


@faults
@both_backends
@pytest.mark.removes_card
def test_a_removed_port_says_so_and_can_be_closed(card):
    with cabled(card) as rig:
        sender, receiver = rig.start(waitable=True, mtu=1600)
        rig.fault(what="remove@5")
        sender.send(numbered(20), once=True)
        for port in (sender, receiver):
            port.wait_for_event("removed")
            assert port.removed() and not port.link()["up"]
            with refused("has been removed"):
                port.mtu(to=1400)
            assert "rx_good_packets" in port.xstats()
        assert len(receiver.receive(0)) <= 5
        assert receiver.idle(milliseconds=50) < 200
        sender.send(numbered(3), once=True)
        receiver.stop()
        with refused("has been removed"):
            receiver.start()


def refuse_each_step(rig, kind, action, after_refusal):
    """Fails the first request that `action` makes of the card, then the second, and so on until it succeeds."""
    for step in itertools.count(1):
        rig.fault(what=f"{kind}@{step},port=1")
        try:
            action()
        except Refusal as refusal:
            assert pci(1) in str(refusal)
            after_refusal()
        else:
            assert step > 1
            return


@faults
@pytest.mark.parametrize("card, kind", [(Card("cx6dx"), "command"), (Card("cx6dx"), "registration"),
                                        pytest.param(Card("cx6dx", verbs=True), "registration",
                                                     marks=simulated_kernel_only("faults without DevX"))], ids=str)
def test_a_start_that_fails_at_any_step_leaves_nothing_behind(card, kind):
    def check_clean():
        assert (rig.buffers_out()["receive"], rig.receiver.receive(0)) == (0, [])

    with cabled(card) as rig:
        rig.receiver.configure(rx_queues=2, rx_descriptors=32, waitable=True, promiscuous=True)
        refuse_each_step(rig, kind, rig.receiver.start, check_clean)


@faults
@one_card
def test_an_rss_change_that_fails_at_any_step_leaves_the_old_setting(card):
    frames = [frame for frame, _, _ in assortment()]

    def where():
        return sorted((packet.frame, packet.queue, packet.hash) for packet in rig.carry(frames))

    def check_unchanged():
        assert where() == before

    with cabled(card) as rig:
        _, receiver = rig.start(rx_queues=2, table=[0])
        before = where()
        refuse_each_step(rig, "command", lambda: receiver.set_rss(key=noise(40), table=[1]), check_unchanged)
        assert {queue for _, queue, _ in where()} == {1}
