// net_af_packet: any Ethernet interface of the kernel, through the memory-mapped rings of packet sockets.
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <bit>

#include <millrace/checksum.hpp>

#include "software/device.hpp"
#include "software/drivers.hpp"

namespace millrace::software {

namespace {

constexpr unsigned tag_bytes = 4;
constexpr unsigned both_addresses = 2 * sizeof(MacAddress);
constexpr unsigned header_bytes = TPACKET_ALIGN(sizeof(tpacket2_hdr));
// What the kernel puts before a received frame, rounded up.
constexpr unsigned receive_overhead = 128;
constexpr std::uint64_t most_ring_bytes = 1U << 31;

class PacketSocket {
public:
    explicit PacketSocket(std::string device)
        : device_{std::move(device)}, fd_{socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)} {
        if (!fd_)
            throw Error::from_errno(errno, format("{}: opening a packet socket", device_),
                                    errno == EPERM ? raw_socket_remedy : "");
    }

    template <typename Value>
    void set(int option, const Value& value, const char* what) const {
        if (setsockopt(fd(), SOL_PACKET, option, &value, sizeof value) != 0) fail(what);
    }

    /// With the protocol 0 it receives nothing.
    void bind_to(const Netdev& interface, std::uint16_t protocol) const {
        const sockaddr_ll address{
            .sll_family = AF_PACKET, .sll_protocol = be16{protocol}.raw(), .sll_ifindex = interface.index()};
        if (bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
            fail("binding to the interface");
    }

    int fd() const noexcept { return fd_.get(); }
    [[noreturn]] void fail(const char* what) const { throw Error::from_errno(errno, format("{}: {}", device_, what)); }

private:
    std::string device_;
    detail::FileDescriptor fd_;
};

class FrameRing : public PacketSocket {
public:
    FrameRing(const std::string& device, int direction, const tpacket_req& shape)
        : PacketSocket{device}, shape_{shape} {
        set(PACKET_VERSION, int{TPACKET_V2}, "choosing the ring format");
        set(PACKET_RESERVE, tag_bytes, "reserving room for tags");
        set(direction, shape, "making a ring of that blocksz, framesz and framecnt");
        memory_ = mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd(), 0);
        if (memory_ == MAP_FAILED) fail("mapping a ring");
    }
    FrameRing(const FrameRing&) = delete;
    FrameRing& operator=(const FrameRing&) = delete;
    ~FrameRing() { munmap(memory_, bytes()); }

    unsigned frames() const noexcept { return shape_.tp_frame_nr; }
    unsigned frame_bytes() const noexcept { return shape_.tp_frame_size; }
    tpacket2_hdr& at(std::uint64_t position) const noexcept {
        const std::size_t index = position % frames();
        const std::size_t per_block = shape_.tp_block_size / frame_bytes();
        return *reinterpret_cast<tpacket2_hdr*>(static_cast<std::byte*>(memory_) +
                                                index / per_block * shape_.tp_block_size +
                                                index % per_block * frame_bytes());
    }
    // The status word passes a frame between the kernel and us.
    std::uint32_t status(std::uint64_t position) const noexcept {
        return std::atomic_ref{at(position).tp_status}.load(std::memory_order_acquire);
    }
    void hand_over(std::uint64_t position, std::uint32_t status) const noexcept {
        std::atomic_ref{at(position).tp_status}.store(status, std::memory_order_release);
    }

private:
    std::size_t bytes() const noexcept { return std::size_t{shape_.tp_block_size} * shape_.tp_block_nr; }

    tpacket_req shape_;
    void* memory_;
};

std::uint8_t* bytes_at(tpacket2_hdr& header, std::size_t offset) noexcept {
    return reinterpret_cast<std::uint8_t*>(&header) + offset;
}

class SocketReceiver final : public Receiver {
public:
    SocketReceiver(const QueueSetup& setup, const std::string& device, const tpacket_req& shape)
        : Receiver{setup, "packet ring"},
          ring{device, PACKET_RX_RING, shape},
          strips_{has(setup.rx_offloads, RxOffload::vlan_strip)} {}

    detail::BurstFunction start() override {
        missed_ += discard();
        return Receiver::start();
    }
    void stop() noexcept override { slot_.count_drop(DropReason::queue_stopped, discard()); }
    unsigned waiting() const noexcept override {
        unsigned count = 0;
        while (count < ring.frames() && is_ours(next_ + count)) ++count;
        return count;
    }
    bool arm() noexcept override {
        int error = 0;  // from an interface that went down; unread, it would keep the socket ready
        socklen_t size = sizeof error;
        getsockopt(ring.fd(), SOL_SOCKET, SO_ERROR, &error, &size);
        return !is_ours(next_);
    }

    /// Since the last call.
    std::uint64_t take_missed() noexcept {
        tpacket_stats counts{};
        socklen_t size = sizeof counts;
        getsockopt(ring.fd(), SOL_PACKET, PACKET_STATISTICS, &counts, &size);
        return std::exchange(missed_, 0) + counts.tp_drops;
    }

    const FrameRing ring;

private:
    int wake_fd() const noexcept override { return ring.fd(); }
    bool is_ours(std::uint64_t position) const noexcept { return (ring.status(position) & TP_STATUS_USER) != 0; }

    unsigned discard() noexcept {
        const unsigned count = waiting();
        for (unsigned i = 0; i < count; ++i) ring.hand_over(next_++, TP_STATUS_KERNEL);
        return count;
    }

    // Makes the frame as it was on the wire. Doing so twice changes nothing.
    void restore(tpacket2_hdr& header) const noexcept {
        if ((header.tp_status & TP_STATUS_CSUMNOTREADY) != 0) {
            const std::span frame{bytes_at(header, header.tp_mac), header.tp_snaplen};
            fill_checksums(frame, parse_frame(frame));
        }
        if ((header.tp_status & TP_STATUS_VLAN_VALID) == 0 || (strips_ && header.tp_vlan_tpid == ETH_P_8021Q)) return;
        header.tp_status &= ~TP_STATUS_VLAN_VALID;
        header.tp_mac -= tag_bytes;
        header.tp_snaplen = header.tp_len += tag_bytes;
        std::uint8_t* const start = bytes_at(header, header.tp_mac);
        const be16 tag[] = {header.tp_vlan_tpid, header.tp_vlan_tci};
        std::memmove(start, start + tag_bytes, both_addresses);
        std::memcpy(start + both_addresses, tag, sizeof tag);
    }

    bool wanted(tpacket2_hdr& header) noexcept {
        // A group of sockets ignores PACKET_IGNORE_OUTGOING.
        if (reinterpret_cast<sockaddr_ll*>(bytes_at(header, header_bytes))->sll_pkttype == PACKET_OUTGOING)
            return false;
        if (header.tp_snaplen == header.tp_len) return deliverable(header.tp_len, header.tp_len, "the interface");
        complaints_.raise(Complaints::oversized,
                          "a frame of %u bytes does not fit framesz=%u; such frames are dropped, so raise it, or turn "
                          "off gro and the sender's tso with ethtool -K",
                          header.tp_len, ring.frame_bytes());
        slot_.count_drop(DropReason::too_long);
        return false;
    }

    unsigned receive(std::span<Mbuf*> packets) noexcept override {
        unsigned count = 0;
        for (const std::uint64_t lap = next_ + ring.frames(); count < packets.size() && next_ != lap && is_ours(next_);
             ring.hand_over(next_++, TP_STATUS_KERNEL)) {
            tpacket2_hdr& header = ring.at(next_);
            if (!wanted(header)) continue;
            restore(header);
            Mbuf* const packet = copy({bytes_at(header, header.tp_mac), header.tp_snaplen},
                                      std::uint64_t{header.tp_sec} * std::nano::den + header.tp_nsec);
            if (packet == nullptr) break;
            if ((header.tp_status & TP_STATUS_VLAN_VALID) != 0) {
                packet->ol_flags |= rx_flag::vlan | rx_flag::vlan_stripped;
                packet->vlan_tci = header.tp_vlan_tci;
            }
            packets[count++] = packet;
        }
        return count;
    }

    bool strips_;
    std::uint64_t next_ = 0;
    std::uint64_t missed_ = 0;
};

class SocketSender final : public Sender {
public:
    SocketSender(const QueueSetup& setup, const std::string& device, const tpacket_req& shape, Netdev& interface)
        : Sender{setup, "packet ring"}, ring{device, PACKET_TX_RING, shape}, interface_{interface} {}

    void stop() noexcept override {
        reclaim();
        drop_unsent(DropReason::queue_stopped);
    }
    void reclaim() noexcept override {
        if (in_flight() != 0) interface_.running() ? transmit() : drop_unsent(DropReason::link_down);
    }
    unsigned in_flight() const noexcept override {
        unsigned count = 0;
        while (count < std::min<std::uint64_t>(next_, ring.frames()) &&
               (ring.status(next_ - count - 1) & (TP_STATUS_SEND_REQUEST | TP_STATUS_WRONG_FORMAT)) != 0)
            ++count;
        return count;
    }

    const FrameRing ring;

private:
    bool fits_mtu(unsigned length, be16 type) const noexcept {
        return length <= interface_.known_mtu() + sizeof(EthernetHeader) + (type == ETH_P_8021Q ? tag_bytes : 0);
    }

    bool fits(const Mbuf& packet) const noexcept override {
        be16 type{};
        packet.copy_to({reinterpret_cast<std::uint8_t*>(&type), sizeof type}, both_addresses);
        return fits_mtu(packet.pkt_len, type) && packet.pkt_len <= ring.frame_bytes() - header_bytes;
    }

    // What the kernel cannot take now stays in the ring for the next call.
    void transmit() noexcept {
        while (::send(ring.fd(), nullptr, 0, MSG_DONTWAIT) < 0) {
            const unsigned unsent = in_flight();
            if (unsent == 0 || ring.status(next_ - unsent) != TP_STATUS_WRONG_FORMAT) return;
            drop_too_long(next_ - unsent);
        }
    }

    // The MTU has fallen. The kernel goes no further than the frame that it refused, so those that fit move up.
    [[gnu::cold]] void drop_too_long(std::uint64_t refused) noexcept {
        interface_.refresh_mtu();
        const std::uint64_t end = std::exchange(next_, refused);
        for (std::uint64_t position = refused; position != end; ++position) {
            const unsigned length = ring.at(position).tp_len;
            const std::uint8_t* const frame = bytes_at(ring.at(position), header_bytes);
            be16 type{};
            std::memcpy(&type, frame + both_addresses, sizeof type);
            ring.hand_over(position, TP_STATUS_AVAILABLE);
            if (position == refused || !fits_mtu(length, type)) {
                complain_of_length(length);
                count_lost(length, DropReason::too_long);
                continue;
            }
            std::memcpy(bytes_at(ring.at(next_), header_bytes), frame, length);
            ring.at(next_).tp_len = length;
            ring.hand_over(next_++, TP_STATUS_SEND_REQUEST);
        }
    }

    void drop_unsent(DropReason reason) noexcept {
        for (unsigned unsent = in_flight(); unsent != 0; --unsent) {
            count_lost(ring.at(--next_).tp_len, reason);
            ring.hand_over(next_, TP_STATUS_AVAILABLE);
        }
    }

    unsigned send(std::span<Mbuf*> packets) noexcept override {
        if (!interface_.running()) {
            drop_unsent(DropReason::link_down);
            return drop_for_link(packets);
        }
        unsigned count = 0;
        for (; count < packets.size() && (ring.status(next_) & (TP_STATUS_SEND_REQUEST | TP_STATUS_SENDING)) == 0;
             ++count) {
            tpacket2_hdr& header = ring.at(next_);
            header.tp_len = packets[count]->copy_to({bytes_at(header, header_bytes), packets[count]->pkt_len});
            ring.hand_over(next_++, TP_STATUS_SEND_REQUEST);
        }
        transmit();
        return Sender::send(packets.first(count));
    }

    Netdev& interface_;
    std::uint64_t next_ = 0;
};

std::string interface_name(const DeviceRequest& request, const Arguments& arguments) {
    if (const auto name = arguments.text("iface")) return *name;
    throw Error{EINVAL, format("{} has no interface", request.name), "add iface=NAME"};
}

class SocketDevice final : public Device {
public:
    explicit SocketDevice(const DeviceRequest& request)
        : SocketDevice{request, {request, {"iface", "qpairs", "blocksz", "framesz", "framecnt", "qdisc_bypass"}}} {}

    MacAddress mac_address() override { return interface_.address(); }
    void set_mac_address(const MacAddress& address) override { interface_.set_address(address); }
    unsigned mtu() override { return interface_.mtu(); }
    void set_mtu(unsigned mtu) override {
        const unsigned room = receivers_.empty() ? frame_bytes_ : receivers_[0]->ring.frame_bytes();
        if (room != 0 && mtu + receive_overhead > room) {
            throw Error{
                EINVAL,
                format("{}: frames of {} bytes in the ring are too small for an MTU of {}", info_.name, room, mtu),
                "set the MTU while the port is stopped, and raise or leave out framesz"};
        }
        interface_.set_mtu(mtu);
    }

    void steer(const detail::PortSetup& setup) override { memberships_ = interface_.listen_to(setup.filter); }
    void stop_steering() noexcept override { memberships_ = {}; }

    void release_queues() noexcept override {
        missed();
        receivers_.clear();
        Device::release_queues();
    }

    std::uint64_t missed() noexcept override {
        for (SocketReceiver* receiver : receivers_) missed_ += receiver->take_missed();
        return missed_;
    }

    std::vector<PortEvent> service(bool readable) override {
        interface_.refresh_mtu();  // so that the senders learn of one that was raised
        return Device::service(readable);
    }

private:
    SocketDevice(const DeviceRequest& request, const Arguments& arguments)
        : Device{af_packet_driver.name, request},
          interface_{add_interface(interface_name(request, arguments))},
          block_bytes_{arguments.number("blocksz", 0, getpagesize(), 1 << 22)},
          frame_bytes_{arguments.number("framesz", 0, 2 * receive_overhead, 1 << 20)},
          frames_{arguments.number("framecnt", 0, 1, 1 << 22)},
          bypasses_{arguments.number("qdisc_bypass", 1, 0, 1) != 0} {
        const PacketSocket trial{request.name};  // to fail now for want of the right to open one
        info_.interface = interface_.name();
        info_.max_rx_queues = info_.max_tx_queues = arguments.number("qpairs", 1, 1, 256);
        info_.rx_queue_offloads = info_.rx_offloads = info_.rx_offloads | RxOffload::timestamp | RxOffload::vlan_strip;
        shape(1, interface_.mtu());
        if (!interface_.running())
            software_log.warning("{0}: {1} has no link; if it is down, run: ip link set {1} up", request.name,
                                 interface_.name());
    }

    tpacket_req shape(const QueueSetup& setup) {
        return shape(setup.descriptors, setup.config.mtu.value_or(interface_.mtu()));
    }

    tpacket_req shape(unsigned descriptors, unsigned mtu) {
        const unsigned page = getpagesize();
        const unsigned frame = frame_bytes_ != 0 ? frame_bytes_ : std::bit_ceil(mtu + receive_overhead);
        const unsigned block = block_bytes_ != 0 ? block_bytes_ : std::max(page, std::bit_ceil(frame));
        if (block % page != 0 || frame % TPACKET_ALIGNMENT != 0 || frame > block) {
            throw Error{
                EINVAL, format("{}: blocksz={} and framesz={} do not make a ring", info_.name, block, frame),
                format("give a multiple of {} and a multiple of {} that is no larger", page, TPACKET_ALIGNMENT)};
        }
        const unsigned blocks = ((frames_ != 0 ? frames_ : descriptors) - 1) / (block / frame) + 1;
        if (std::uint64_t{blocks} * block > most_ring_bytes)
            throw Error{ENOMEM, format("{}: a ring would be over 2 GB", info_.name), "lower framecnt or framesz"};
        return {block, blocks, frame, blocks * (block / frame)};
    }

    std::unique_ptr<Receiver> make_receiver(const QueueSetup& setup) override {
        auto receiver = std::make_unique<SocketReceiver>(setup, info_.name, shape(setup));
        const FrameRing& ring = receiver->ring;
        ring.set(PACKET_IGNORE_OUTGOING, 1, "ignoring sent frames");
        ring.bind_to(interface_, ETH_P_ALL);
        if (*setup.config.rx_queues > 1) {
            // The first socket has the kernel number a new group, and the others join that.
            if (setup.index == 0) group_ = (PACKET_FANOUT_HASH | PACKET_FANOUT_FLAG_UNIQUEID) << 16;
            ring.set(PACKET_FANOUT, group_, "spreading frames over queues");
            socklen_t size = sizeof group_;
            getsockopt(ring.fd(), SOL_PACKET, PACKET_FANOUT, &group_, &size);
        }
        receivers_.push_back(receiver.get());
        return receiver;
    }

    std::unique_ptr<Sender> make_sender(const QueueSetup& setup) override {
        auto sender = std::make_unique<SocketSender>(setup, info_.name, shape(setup), interface_);
        sender->ring.set(PACKET_QDISC_BYPASS, int{bypasses_}, "setting qdisc_bypass");
        sender->ring.bind_to(interface_, 0);
        return sender;
    }

    Netdev& interface_;
    unsigned block_bytes_;  // for these three, 0 means to suit the MTU and the descriptors
    unsigned frame_bytes_;
    unsigned frames_;
    bool bypasses_;
    detail::FileDescriptor memberships_;
    int group_ = 0;
    std::vector<SocketReceiver*> receivers_;
    std::uint64_t missed_ = 0;
};

}  // namespace

const Driver af_packet_driver{"net_af_packet", nullptr, probe<SocketDevice>};

}  // namespace millrace::software
