// What the data path does with DPDK's packets and pools, beyond the usual.
#include <millrace/packet_pool.hpp>

namespace millrace {

#define SAME_FIELD(name)                                                                                            \
    static_assert(offsetof(rte_mbuf, name) == offsetof(Mbuf, name) && sizeof(rte_mbuf::name) == sizeof(Mbuf::name), \
                  "the plug-in needs a DPDK with the usual rte_mbuf: enable_iova_as_pa, and cache lines of 64 bytes")
SAME_FIELD(buf_addr);
SAME_FIELD(data_off);
SAME_FIELD(refcnt);
SAME_FIELD(nb_segs);
SAME_FIELD(port);
SAME_FIELD(ol_flags);
SAME_FIELD(packet_type);
SAME_FIELD(pkt_len);
SAME_FIELD(data_len);
SAME_FIELD(vlan_tci);
SAME_FIELD(hash);
SAME_FIELD(buf_len);
SAME_FIELD(pool);
SAME_FIELD(next);
SAME_FIELD(shinfo);
static_assert(offsetof(rte_mbuf_ext_shared_info, refcnt) == offsetof(ExternalBuffer, refcnt));
static_assert(buffer_flag::external == RTE_MBUF_F_EXTERNAL && tx_flag::vlan == RTE_MBUF_F_TX_VLAN &&
              tx_flag::tcp_segmentation == RTE_MBUF_F_TX_TCP_SEG && rx_flag::mark == RTE_MBUF_F_RX_FDIR_ID);

namespace {

rte_mbuf* as_dpdks(const Mbuf* packet) noexcept { return reinterpret_cast<rte_mbuf*>(const_cast<Mbuf*>(packet)); }

}  // namespace

std::size_t Mbuf::copy_to(std::span<std::uint8_t> out) const noexcept {
    std::size_t copied = 0;
    for (const Mbuf* segment = this; segment != nullptr && copied < out.size(); segment = segment->next) {
        const std::size_t count = std::min<std::size_t>(segment->data_len, out.size() - copied);
        std::memcpy(out.data() + copied, segment->data(), count);
        copied += count;
    }
    return copied;
}

void free_packet(Mbuf* packet) noexcept { rte_pktmbuf_free(as_dpdks(packet)); }

void free_packets(std::span<Mbuf* const> packets) noexcept {
    if (packets.empty()) return;
    PacketPool* const pool = packets[0]->pool;
    const auto is_plain = [pool](const Mbuf* packet) {
        return packet->pool == pool && __atomic_load_n(&packet->refcnt, __ATOMIC_ACQUIRE) == 1 &&
               packet->nb_segs == 1 && packet->ol_flags < buffer_flag::external;
    };
    if (std::ranges::all_of(packets, is_plain)) return pool->put_bulk(packets);
    rte_pktmbuf_free_bulk(reinterpret_cast<rte_mbuf**>(const_cast<Mbuf**>(packets.data())), packets.size());
}

bool chain(Mbuf& head, Packet&& tail) noexcept {
    return rte_pktmbuf_chain(as_dpdks(&head), as_dpdks(tail.get())) == 0 && tail.release() != nullptr;
}

// Another driver may send the packet, by its bus address.
void detail::set_buffer(Mbuf& packet, void* address) noexcept {
    static const bool is_virtual = rte_eal_iova_mode() == RTE_IOVA_VA;
    const rte_memseg* const page = is_virtual ? nullptr : rte_mem_virt2memseg(address, nullptr);
    packet.buf_addr = address;
    packet.buf_iova =
        page == nullptr ? reinterpret_cast<std::uintptr_t>(address) : page->iova + RTE_PTR_DIFF(address, page->addr);
}

// DPDK gives all or none, so what a pool that is nearly empty has left is found by halving.
std::size_t PacketPool::take(std::span<Mbuf*> packets, bool all_or_none) noexcept {
    std::size_t taken = 0;
    for (std::size_t step = packets.size(); step != 0; step = std::min(step, packets.size() - taken)) {
        if (rte_mempool_get_bulk(this, reinterpret_cast<void**>(packets.data() + taken), step) == 0) {
            taken += step;
        } else {
            step = all_or_none ? 0 : step / 2;
        }
    }
    return taken;
}

void PacketPool::give(std::span<Mbuf* const> packets) noexcept {
    if (!packets.empty()) rte_mempool_put_bulk(this, reinterpret_cast<void* const*>(packets.data()), packets.size());
}

Packet PacketPool::copy(std::span<const std::uint8_t> bytes) noexcept {
    Packet head;
    do {
        Packet piece{reinterpret_cast<Mbuf*>(rte_pktmbuf_alloc(this))};
        if (!piece) return {};
        piece->pkt_len = piece->data_len = std::min<std::size_t>(bytes.size(), piece->buf_len - piece->data_off);
        std::copy_n(bytes.data(), piece->data_len, piece->data());
        bytes = bytes.subspan(piece->data_len);
        if (!head) {
            head = std::move(piece);
        } else if (!chain(*head, std::move(piece))) {
            return {};
        }
    } while (!bytes.empty());
    return head;
}

bool PacketPool::has_part_of(const Mbuf& packet) const noexcept {
    for (rte_mbuf* segment = as_dpdks(&packet); segment != nullptr; segment = segment->next) {
        if (segment->pool == this || (RTE_MBUF_CLONED(segment) && rte_mbuf_from_indirect(segment)->pool == this))
            return true;
    }
    return false;
}

}  // namespace millrace
