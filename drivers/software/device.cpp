#include "device.hpp"

#include <net/if.h>
#include <net/if_arp.h>
#include <sys/eventfd.h>

#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>

namespace millrace::software {

namespace {

constexpr unsigned nominal_megabits = 10000;

// Locally administered, and the same on every run.
MacAddress address_for(const std::string& name) {
    const std::size_t hash = std::hash<std::string>{}(name);
    MacAddress address{{0x02}};
    std::memcpy(&address.bytes[1], &hash, address.bytes.size() - 1);
    return address;
}

std::string suggest_interface(const std::string& name) {
    const std::unique_ptr<struct if_nameindex[], void (*)(struct if_nameindex*)> all{if_nameindex(), if_freenameindex};
    std::vector<std::string_view> names;
    for (std::size_t i = 0; all && all[i].if_name != nullptr; ++i) names.emplace_back(all[i].if_name);
    return detail::suggest(name, names);
}

std::uint64_t total_length(std::span<Mbuf* const> packets) noexcept {
    std::uint64_t total = 0;
    for (const Mbuf* packet : packets) total += packet->pkt_len;
    return total;
}

}  // namespace

Arguments::Arguments(const DeviceRequest& request, std::initializer_list<std::string_view> keys) : request_{request} {
    for (const auto& [key, value] : request.arguments) {
        if (std::ranges::count(keys, key) == 0) {
            throw Error{EINVAL, format("{}: unknown device argument '{}'", request.name, key),
                        detail::suggest(key, keys)};
        }
        if (value.empty())
            throw Error{EINVAL, format("{}: {} has no value", request.name, key), format("write {}=VALUE", key)};
    }
}

std::optional<std::string> Arguments::text(std::string_view key) const {
    std::optional<std::string> found;
    detail::SingleValues given;
    for (const auto& [name, value] : request_.arguments) {
        if (name != key) continue;
        given.note(format("{}: {}", request_.name, key), value);
        found = value;
    }
    return found;
}

unsigned Arguments::number(std::string_view key, unsigned usual, unsigned least, unsigned most) const {
    const std::optional<std::string> value = text(key);
    return value ? detail::parse_number(format("{}: {}", request_.name, key), *value, least, most) : usual;
}

void Complaints::note(Kind kind, int number, const char* remedy, const char* pattern, va_list arguments) noexcept {
    Entry& entry = entries_[kind];
    State expected = State::empty;
    if (entry.state != expected || !entry.state.compare_exchange_strong(expected, State::writing)) return;
    entry.number = number;
    entry.remedy = remedy;
    std::vsnprintf(entry.text, sizeof entry.text, pattern, arguments);
    entry.state = State::waiting;
}

void Complaints::raise(Kind kind, const char* pattern, ...) noexcept {
    va_list arguments;
    va_start(arguments, pattern);
    note(kind, 0, "", pattern, arguments);
    va_end(arguments);
}

void Complaints::fail(int number, const char* remedy, const char* pattern, ...) noexcept {
    va_list arguments;
    va_start(arguments, pattern);
    note(failed, number, remedy, pattern, arguments);
    va_end(arguments);
}

void Complaints::publish(const std::string& device) {
    for (Entry& entry : entries_) {
        if (entry.state != State::waiting) continue;
        entry.state = State::published;
        software_log.warning("{}: {}{}{}", device, entry.text, *entry.remedy != '\0' ? "; " : "", entry.remedy);
    }
}

std::optional<Error> Complaints::failure(const std::string& device) const {
    const Entry& entry = entries_[failed];
    if (entry.state < State::waiting) return std::nullopt;
    return Error{entry.number, format("{}: {}", device, entry.text), entry.remedy};
}

Receiver::Receiver(const QueueSetup& setup, const char* mode)
    : pool_{*setup.pool},
      port_(setup.port),
      slot_{setup.slot},
      complaints_{setup.complaints},
      mode_{mode},
      flags_{has(setup.rx_offloads, RxOffload::timestamp) ? rx_flag::timestamp : 0},
      never_ready_{setup.config.waitable ? eventfd(0, EFD_CLOEXEC) : -1} {
    if (setup.config.waitable && !never_ready_)
        throw Error::from_errno(errno, "making a queue waitable", "raise the limit with ulimit -n");
    if (pool_.buffer_bytes() <= pool_.headroom()) {
        throw Error{EINVAL, format("the buffers of {} are all headroom", pool_.name()), "make them larger"};
    }
}

detail::BurstFunction Receiver::start() {
    slot_.state = this;
    return [](QueueSlot& slot, Mbuf** packets, unsigned room) noexcept {
        const unsigned count = static_cast<Receiver*>(slot.state)->receive({packets, room});
        slot.packets.add(count);
        slot.bytes.add(total_length({packets, count}));
        return count;
    };
}

bool Receiver::deliverable(std::size_t captured, std::size_t length, const char* source) noexcept {
    if (captured < length) {
        complaints_.raise(Complaints::snapped,
                          "%s has a frame of %zu bytes that was snapped to %zu; such frames are dropped", source,
                          length, captured);
        slot_.count_drop(DropReason::too_short);
    } else if (captured < sizeof(EthernetHeader)) {
        complaints_.raise(Complaints::runt,
                          "%s has a frame of %zu bytes, less than an Ethernet header; such frames are dropped", source,
                          captured);
        slot_.count_drop(DropReason::too_short);
    } else if (const std::size_t buffers = (captured - 1) / (pool_.buffer_bytes() - pool_.headroom()) + 1;
               buffers >
               std::min<std::size_t>(UINT16_MAX, pool_.cache_size() == 0 ? pool_.size() : (pool_.size() + 1) / 2)) {
        // Caches may hold the other half of the pool, so waiting for more than that could be for ever.
        complaints_.raise(
            Complaints::oversized,
            "%s has a frame of %zu bytes, which needs %zu buffers; such frames are dropped unless the pool is larger",
            source, captured, buffers);
        slot_.count_drop(DropReason::too_long);
    } else {
        return true;
    }
    return false;
}

Mbuf* Receiver::copy(Bytes frame, std::uint64_t nanoseconds) noexcept {
    Mbuf* const packet = pool_.copy(frame).release();
    if (packet == nullptr) {
        slot_.no_buffers.add(1);
        return nullptr;
    }
    packet->port = port_;
    packet->ol_flags = flags_;
    if (flags_ != 0) packet->timestamp = nanoseconds;
    return packet;
}

detail::BurstFunction Sender::start() {
    slot_.state = this;
    return [](QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
        return static_cast<Sender*>(slot.state)->burst({packets, count});
    };
}

std::optional<DropReason> Sender::fault_of(const Mbuf& packet) const noexcept {
    std::uint64_t length = 0;
    for (const Mbuf* segment = &packet; segment != nullptr; segment = segment->next) length += segment->data_len;
    if (length != packet.pkt_len) return DropReason::bad_chain;
    if (length < sizeof(EthernetHeader)) return DropReason::too_short;
    if (!fits(packet)) return DropReason::too_long;
    return std::nullopt;
}

Prepared Sender::prepare(std::span<Mbuf* const> packets) const noexcept {
    constexpr std::uint64_t work = tx_flag::tcp_segmentation | tx_flag::l4_checksum_mask | tx_flag::ip_checksum |
                                   tx_flag::outer_ip_checksum | tx_flag::vlan;
    for (unsigned i = 0; i < packets.size(); ++i) {
        const std::optional<DropReason> fault = fault_of(*packets[i]);
        if (fault == DropReason::bad_chain) return {i, "its segments do not add up to pkt_len; correct the lengths"};
        if (fault == DropReason::too_short) return {i, "it is shorter than an Ethernet header; lengthen it"};
        if (fault == DropReason::too_long) return {i, "it is too long for the port; raise the MTU"};
        if ((packets[i]->ol_flags & work) != 0)
            return {i, "it asks for an offload that a software port lacks; do that work first"};
    }
    return {static_cast<unsigned>(packets.size()), nullptr};
}

unsigned Sender::burst(std::span<Mbuf*> packets) noexcept {
    for (std::span<Mbuf*> left = packets; !left.empty(); left = left.subspan(1)) {
        std::optional<DropReason> fault;
        std::size_t sound = 0;
        while (sound < left.size() && !(fault = fault_of(*left[sound]))) ++sound;
        // A packet that is taken may be gone at once, so its length is read first.
        const std::uint64_t offered = total_length(left.first(sound));
        const unsigned taken = sound != 0 ? send(left.first(sound)) : 0;
        slot_.packets.add(taken);
        slot_.bytes.add(offered - total_length(left.first(sound).subspan(taken)));
        left = left.subspan(taken);
        if (taken < sound || !fault) return packets.size() - left.size();
        if (fault == DropReason::too_long) complain_of_length(left[0]->pkt_len);
        slot_.count_drop(*fault);
        free_packet(left[0]);
    }
    return packets.size();
}

unsigned Sender::send(std::span<Mbuf*> packets) noexcept {
    free_packets(packets);
    return packets.size();
}

void Sender::count_lost(std::size_t length, DropReason reason) noexcept {
    slot_.packets.subtract(1);
    slot_.bytes.subtract(length);
    slot_.count_drop(reason);
}

unsigned Sender::drop_for_link(std::span<Mbuf*> packets) noexcept {
    for (const Mbuf* packet : packets) count_lost(packet->pkt_len, DropReason::link_down);
    return Sender::send(packets);
}

void Sender::complain_of_length(std::size_t length) noexcept {
    complaints_.raise(Complaints::oversized, "a frame of %zu bytes is too long to send; such frames are dropped",
                      length);
}

Device::Device(const char* driver, const DeviceRequest& request)
    : info_{.name = request.name,
            .driver = driver,
            .model = "software port",
            .max_rx_queues = max_queues,
            .max_tx_queues = max_queues,
            .min_descriptors = 1,
            .max_rx_descriptors = 1 << 15,
            .max_tx_descriptors = 1 << 15,
            .min_mtu = 68,
            .max_mtu = UINT16_MAX,
            .max_segments = UINT16_MAX,
            .max_addresses = 1024,
            .rx_offloads = RxOffload::scatter,
            .tx_offloads = TxOffload::multi_segment | TxOffload::fast_free,
            .rx_queue_offloads = RxOffload::scatter,
            .tx_queue_offloads = TxOffload::multi_segment | TxOffload::fast_free},
      address_{address_for(request.name)} {
    for (const auto& [key, value] : request.arguments)
        info_.arguments += format("{}{}={}", info_.arguments.empty() ? "" : ",", key, value);
}

Netdev& Device::add_interface(const std::string& name) {
    if (if_nametoindex(name.c_str()) == 0)
        throw Error{ENODEV, format("{}: there is no interface '{}'", info_.name, name), suggest_interface(name)};
    Netdev& added = interfaces_.emplace_back(name);
    if (const unsigned type = added.link_type(); type != ARPHRD_ETHER && type != ARPHRD_LOOPBACK) {
        throw Error{ENOTSUP, format("{}: {} is not Ethernet: its link type is {}", info_.name, name, type),
                    "name an Ethernet interface"};
    }
    // So that they are known, should it be deleted.
    added.address();
    added.mtu();
    return added;
}

void Device::bring_up(const PortConfig& config) {
    if (config.mtu) set_mtu(*config.mtu);
}

Link Device::link() { return link_is_up() ? Link{true, nominal_megabits, true} : Link{}; }

void Device::set_pause(const PauseSettings& settings) {
    if (settings != PauseSettings{}) throw Error{ENOTSUP, format("{} has no flow control", info_.name), "leave it off"};
}

PortClock Device::clock() {
    const auto now = std::chrono::system_clock::now();
    return {true, std::nano::den, static_cast<std::uint64_t>(std::chrono::nanoseconds{now.time_since_epoch()}.count()),
            now};
}

void Device::publish_complaints() {
    for (const Netdev& interface : interfaces_) {
        if (!interface.deleted()) continue;
        complaints_.fail(ENODEV, "make it again, and restart", "the interface %s was deleted",
                         interface.name().c_str());
    }
    complaints_.publish(info_.name);
}

std::optional<Error> Device::failure() {
    publish_complaints();
    return complaints_.failure(info_.name);
}

std::vector<PortEvent> Device::service(bool /*readable*/) {
    publish_complaints();
    const bool up = link_is_up();
    if (up == std::exchange(link_was_up_, up)) return {};
    return {{up ? PortEvent::Kind::link_up : PortEvent::Kind::link_down}};
}

}  // namespace millrace::software
