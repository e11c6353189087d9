// ACCESS_REG: the physical port's MTU, state, speeds, pause settings and counters.
#include <algorithm>

#include "firmware/commands.hpp"

namespace simcard {
namespace {

/// A register's words, as given and then as answered.
struct Register {
    const Command& command;
    std::array<std::uint8_t, 256> bytes{};

    bool is_written() const { return command.op_mod() == 0; }
    /// A virtual function may write too, to no effect.
    bool takes_effect() const { return is_written() && command.function.is_physical(); }
    Port& port() const { return command.function.port; }
};

// What counts is the MTU of each vport, which Linux sets next.
void access_mtu(Register& pmtu) {
    constexpr unsigned max_at = 4, admin_at = 8, operational_at = 12, overhead = header_length + 4 + fcs_length;
    check_parameter(!pmtu.is_written() || load16(&pmtu.bytes[admin_at]) <= limits::max_mtu + overhead,
                    "the MTU is too large");
    store16(&pmtu.bytes[max_at], limits::max_mtu + overhead);
    for (const unsigned at : {admin_at, operational_at}) store16(&pmtu.bytes[at], pmtu.port().interface.mtu + overhead);
}

void access_speeds(Register& ptys) {
    constexpr unsigned extended_at = 8, plain_at = 12, to_admin = 12, to_operational = 24, connector_at = 47,
                       copper = 7;
    constexpr struct {
        unsigned mbps, plain_bit, extended_bit;
    } speeds[]{{10'000, 4, 4}, {25'000, 27, 6}, {100'000, 20, 9}, {200'000, 0, 12}};
    firmware_requires(!ptys.is_written(), prm::Status::bad_opcode, "the link's speed cannot be changed");
    const unsigned at = model().general_caps_2 ? extended_at : plain_at;
    std::uint32_t all = 0, fastest = 0;
    for (const auto& speed : speeds) {
        if (speed.mbps > model().speed_mbps) break;
        all |= fastest = 1U << (at == extended_at ? speed.extended_bit : speed.plain_bit);
    }
    store32(&ptys.bytes[at], all);
    store32(&ptys.bytes[at + to_admin], all);
    store32(&ptys.bytes[at + to_operational], ptys.port().link_up() ? fastest : 0);
    ptys.bytes[connector_at] = copper;
}

void access_state(Register& paos) {
    constexpr std::uint8_t admin_at = 2, operational_at = 3, up = 1, down = 2;
    if (paos.takes_effect()) paos.port().interface.up = paos.bytes[admin_at] != down;
    paos.bytes[admin_at] = paos.port().interface.up ? up : down;
    paos.bytes[operational_at] = paos.port().link_up() ? up : down;
}

void access_pause(Register& pfcc) {
    constexpr std::uint8_t send_at = 8, receive_at = 12, on = 0x80, stays = 0x20;
    for (const auto& [at, pause] :
         {std::pair{send_at, &pfcc.port().send_pause}, {receive_at, &pfcc.port().receive_pause}}) {
        if (pfcc.takes_effect() && (pfcc.bytes[at] & stays) == 0) *pause = (pfcc.bytes[at] & on) != 0;
        pfcc.bytes[at] = *pause ? on : 0;
    }
}

// Each counter has 64 bits. A virtual function cannot see the port's.
void access_counters(Register& ppcnt) {
    enum Group : std::uint8_t { ieee_802_3 = 0, rfc_2863 = 1, rfc_2819 = 2, physical_layer = 0x12 };
    const unsigned group = ppcnt.bytes[3] & 0x3f;
    const Port& port = ppcnt.port();
    const PortCounters& counters = port.counters;
    const auto put = [&](Group wanted, unsigned index, std::uint64_t value) {
        if (group == wanted && ppcnt.command.function.is_physical()) store64(&ppcnt.bytes[8 + 8 * index], value);
    };
    const std::uint64_t arrived = counters.received.frames() + counters.turned_away.frames;
    put(ieee_802_3, 0, counters.sent.frames());
    put(ieee_802_3, 1, arrived);
    put(ieee_802_3, 4, counters.sent.bytes() + fcs_length * counters.sent.frames());
    put(ieee_802_3, 5, counters.received.bytes() + counters.turned_away.bytes + fcs_length * arrived);
    put(ieee_802_3, 6, counters.sent.multicast.frames);
    put(ieee_802_3, 7, counters.sent.broadcast.frames);
    put(ieee_802_3, 8, counters.received.multicast.frames);
    put(ieee_802_3, 9, counters.received.broadcast.frames);
    put(ieee_802_3, 12, port.dropped(Drop::oversize));
    put(ieee_802_3, 15, counters.pause_frames);
    put(ieee_802_3, 17, counters.pause_frames);
    put(rfc_2863, 2, port.dropped(Drop::discard));
    put(rfc_2863, 7, port.dropped(Drop::send_link_down));
    put(rfc_2863, 8, port.dropped(Drop::send_oversize));
    put(rfc_2819, 7, port.dropped(Drop::oversize));
    put(physical_layer, 24, port.flaps << 32);  // link_down_events, of 32 bits
}

void access_features(Register& pcam) {
    constexpr unsigned registers_at = 8, features_at = 56, has_ppcnt = 1 << 8, has_extended_speeds = 1 << 13;
    store32(&pcam.bytes[registers_at + 12], has_ppcnt);
    store32(&pcam.bytes[features_at + 12], has_extended_speeds);
}

void echo(Register& /*unused*/) {}

constexpr std::pair<std::uint16_t, void (*)(Register&)> registers[]{
    {0x5003, access_mtu},       // PMTU
    {0x5004, access_speeds},    // PTYS
    {0x5006, access_state},     // PAOS
    {0x5007, access_pause},     // PFCC
    {0x5008, access_counters},  // PPCNT
    {0x507f, access_features},  // PCAM
    {0x6001, echo},             // NODE_DESC
    {0x7004, echo},             // HOST_ENDIANNESS
};

}  // namespace

void access_register(const Command& command) {
    const std::uint16_t id = load16(&command.in[10]);
    const auto* const found = std::ranges::find(registers, id, [](const auto& each) { return each.first; });
    check_parameter(found != std::end(registers), "register {:#x} is not modelled", id);
    Register access{command};
    const Bytes given = command.in.subspan(prm::Command::size);
    const std::span room = command.out.subspan(prm::Reply::size);
    std::copy_n(given.begin(), std::min(given.size(), access.bytes.size()), access.bytes.begin());
    found->second(access);
    std::copy_n(access.bytes.begin(), std::min(room.size(), access.bytes.size()), room.begin());
}

}  // namespace simcard
