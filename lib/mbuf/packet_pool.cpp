#include <millrace/packet_pool.hpp>

#include <millrace/detail/cpu.hpp>
#include <millrace/detail/dma_listener.hpp>
#include <millrace/detail/registry.hpp>
#include <millrace/error.hpp>

#include "references.hpp"

namespace millrace {

namespace {

constexpr std::size_t max_private_bytes = 32768;

std::size_t offset_of_buffer(const PacketPoolConfig& config) {
    return sizeof(Mbuf) + detail::align_up(config.private_bytes, detail::cache_line);
}

void check_buffers_apart(const PacketPoolConfig& config) {
    const std::size_t least = offset_of_buffer(config), room = config.buffers->range.size();
    if (config.buffer_bytes % detail::cache_line != 0 || config.buffer_bytes < least) {
        throw Error{EINVAL,
                    format("{} cannot have buffers of {} bytes in memory of yours", config.name, config.buffer_bytes),
                    format("give a multiple of {}, from {} up", detail::cache_line, least)};
    }
    if (config.packets > room / config.buffer_bytes) {
        throw Error{EINVAL,
                    format("{} buffers of {} bytes do not fit the {} bytes given to {}", config.packets,
                           config.buffer_bytes, room, config.name),
                    "give more memory, or ask for fewer packets"};
    }
    if (config.grow_to > config.packets)
        throw Error{EINVAL, format("{} cannot grow, as its buffers lie in memory of yours", config.name),
                    "leave out grow_to"};
}

MempoolConfig elements_for(PacketPool* pool, const PacketPoolConfig& config) {
    if (config.buffer_bytes > UINT16_MAX) {
        throw Error{EINVAL, format("a packet buffer cannot have {} bytes", config.buffer_bytes),
                    "ask for 65535 at most, and chain buffers for more"};
    }
    if (config.private_bytes > max_private_bytes) {
        throw Error{EINVAL, format("a packet cannot have {} private bytes", config.private_bytes),
                    format("ask for {} at most", max_private_bytes)};
    }
    const std::size_t offset = offset_of_buffer(config);
    if (config.buffers) check_buffers_apart(config);
    std::byte* const apart = config.buffers ? config.buffers->range.data() : nullptr;
    const auto initialise = [pool, offset, apart, bytes = config.buffer_bytes](void* element, std::size_t index) {
        Mbuf& packet = *static_cast<Mbuf*>(element);
        packet.pool = pool;
        packet.buf_addr = apart != nullptr ? apart + index * bytes : static_cast<std::byte*>(element) + offset;
        packet.buf_len = bytes;
        packet.priv_size = offset - sizeof(Mbuf);
        packet.refcnt = 1;
        packet.nb_segs = 1;
    };
    // Buffers that lie apart have their headers at the same pitch, and so each at the same distance.
    return {config.packets,    (config.buffers ? 0 : offset) + config.buffer_bytes,
            config.cache_size, config.socket,
            config.name,       initialise,
            config.grow_to,    config.buffers.has_value()};
}

DeviceMemory memory_of_buffers(const PacketPoolConfig& config, const Memory& arena) {
    if (!config.buffers) return {.range = {arena.data(), arena.size()}, .cpu_may_touch = true};
    DeviceMemory used = *config.buffers;
    used.range = used.range.first(config.packets * config.buffer_bytes);
    return used;
}

std::uintptr_t address_of(const void* bytes) noexcept { return reinterpret_cast<std::uintptr_t>(bytes); }

// Makes `view` one more user of the buffer that `segment` shows.
bool show(Mbuf& view, Mbuf& segment) noexcept {
    if ((segment.ol_flags & buffer_flag::external) != 0) {
        if (!detail::add_reference(segment.shinfo->refcnt)) return false;
        view.shinfo = segment.shinfo;
        view.ol_flags = segment.ol_flags;
    } else {
        Mbuf& owner = (segment.ol_flags & buffer_flag::indirect) != 0 ? *segment.direct : segment;
        if (!detail::add_reference(owner.refcnt)) return false;
        view.direct = &owner;
        view.ol_flags = segment.ol_flags | buffer_flag::indirect;
    }
    view.buf_addr = segment.buf_addr;
    view.buf_len = segment.buf_len;
    view.data_off = segment.data_off;
    view.data_len = segment.data_len;
    return true;
}

void copy_metadata(Mbuf& to, const Mbuf& from) noexcept {
    to.pkt_len = from.pkt_len;
    to.nb_segs = from.nb_segs;
    to.port = from.port;
    to.vlan_tci = from.vlan_tci;
    to.packet_type = from.packet_type;
    to.hash = from.hash;
    to.l2_len = from.l2_len;
    to.l3_len = from.l3_len;
    to.l4_len = from.l4_len;
    to.tso_segsz = from.tso_segsz;
    to.outer_l2_len = from.outer_l2_len;
    to.outer_l3_len = from.outer_l3_len;
    to.timestamp = from.timestamp;
    std::memcpy(to.dynfield1, from.dynfield1, sizeof to.dynfield1);
}

}  // namespace

PacketPool::PacketPool(Eal& eal, const PacketPoolConfig& config)
    : Mempool{eal, elements_for(this, config), [this] { dma_.grow(arena().size()); }},
      start_{static_cast<std::uint16_t>(std::min<std::size_t>(Mbuf::default_headroom, config.buffer_bytes)), 1, 1,
             Mbuf::no_port},
      buffer_bytes_(config.buffer_bytes),
      buffer_offset_{address_of(static_cast<Mbuf*>(element(0))->buf_addr) - address_of(element(0))},
      dma_{memory_of_buffers(config, arena()), this} {}

PacketPool::~PacketPool() {
    stop_growing();
    lifetime_.reset();
    detail::Registry<detail::PoolWatcher>::instance().visit([this](const auto& watcher) { watcher(*this); });
}

bool PacketPool::has_part_of(const Mbuf& packet) const noexcept {
    const std::size_t reach = size() * pitch();
    const auto inside = [&](std::uintptr_t address) { return address - address_of(element(0)) < reach; };
    for (const Mbuf* segment = &packet; segment != nullptr; segment = segment->next) {
        if (inside(address_of(segment)) || inside(address_of(segment->buf_addr) - buffer_offset_)) return true;
    }
    return false;
}

Packet PacketPool::copy(std::span<const std::uint8_t> bytes) noexcept {
    Packet head = in_device_memory() ? nullptr : allocate();
    for (Mbuf* last = head.get(); last != nullptr; last = last->next) {
        last->data_len = std::min(bytes.size(), last->tailroom());
        std::copy_n(bytes.data(), last->data_len, last->data());
        head->pkt_len += last->data_len;
        bytes = bytes.subspan(last->data_len);
        if (bytes.empty()) return head;
        if (last->data_len == 0 || head->nb_segs++ == UINT16_MAX) break;
        last->next = allocate().release();
    }
    return {};
}

Packet PacketPool::clone(Mbuf& packet) noexcept {
    Packet head = allocate();
    Mbuf* view = head.get();
    for (Mbuf* segment = &packet; view != nullptr && show(*view, *segment); view = view->next) {
        segment = segment->next;
        if (segment == nullptr) {
            copy_metadata(*head, packet);
            return head;
        }
        view->next = allocate().release();
    }
    return {};
}

void PacketPool::keep_until(std::function<bool()> all_returned) {
    const std::lock_guard lock{kept_mutex_};
    kept_.push_back(std::move(all_returned));
}

void PacketPool::release_kept() noexcept {
    const std::lock_guard lock{kept_mutex_};
    std::erase_if(kept_, [](const auto& returned) { return returned(); });
}

}  // namespace millrace
