// net_pcap: each rx_* argument is a receive queue, and each tx_* argument a send queue.
#include <list>
#include <variant>

#include "captures.hpp"
#include "software/drivers.hpp"
#include "software/interface.hpp"

namespace millrace::software {

namespace {

using FileErrors = std::atomic<std::uint64_t>;

class PcapReceiver final : public Receiver {
public:
    PcapReceiver(const QueueSetup& setup, Source& source, FileErrors& file_errors)
        : Receiver{setup, source.live() ? "pcap interface" : "pcap file"}, source_{source}, file_errors_{file_errors} {}

    unsigned waiting() const noexcept override { return source_.peek() != nullptr; }

private:
    int wake_fd() const noexcept override { return source_.live() ? source_.fd() : Receiver::wake_fd(); }

    // A frame for which there is no buffer stays in the source, so a file loses nothing.
    unsigned receive(std::span<Mbuf*> packets) noexcept override {
        unsigned count = 0;
        for (std::size_t tried = 0; tried < packets.size(); ++tried, source_.pop()) {
            const Frame* const frame = source_.peek();
            if (frame == nullptr) break;
            if (!deliverable(frame->bytes.size(), frame->length, source_.name())) continue;
            packets[count] = copy(frame->bytes, frame->nanoseconds);
            if (packets[count] == nullptr) break;
            ++count;
        }
        if (const char* const failure = source_.take_failure()) {
            complaints_.raise(Complaints::failure,
                              source_.live()
                                  ? "%s cannot be read: %s"
                                  : "%s is cut off or damaged, and is read no further: %s; give a whole copy",
                              source_.name(), failure);
            if (!source_.live()) ++file_errors_;
            slot_.count_drop(DropReason::queue_error);
        }
        return count;
    }

    Source& source_;
    FileErrors& file_errors_;
};

class PcapSender : public Sender {
public:
    using Sender::Sender;

protected:
    bool fits(const Mbuf& packet) const noexcept override { return packet.pkt_len <= longest_capture; }
    Bytes flatten(const Mbuf& packet) noexcept {
        return packet.next == nullptr ? packet.bytes() : Bytes{flat_.data(), packet.copy_to(flat_)};
    }

private:
    std::vector<std::uint8_t> flat_ = std::vector<std::uint8_t>(longest_capture);
};

class FileSender final : public PcapSender {
public:
    FileSender(const QueueSetup& setup, OutputFile& file, FileErrors& file_errors)
        : PcapSender{setup, "pcap file"}, file_{file}, file_errors_{file_errors} {
        file.begin();
    }

private:
    // Each burst is flushed, so that the file is whole however the program ends.
    unsigned send(std::span<Mbuf*> packets) noexcept override {
        const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
        for (const Mbuf* packet : packets) file_.write(flatten(*packet), now.count());
        if (!file_.flush()) {
            complaints_.raise(Complaints::failure,
                              "%s cannot be written, so frames are dropped: %m; make room, or choose another file",
                              file_.name());
            ++file_errors_;
            for (const Mbuf* packet : packets) count_lost(packet->pkt_len, DropReason::queue_error);
        }
        return Sender::send(packets);
    }

    OutputFile& file_;
    FileErrors& file_errors_;
};

class InterfaceSender final : public PcapSender {
public:
    InterfaceSender(const QueueSetup& setup, pcap_t* handle) : PcapSender{setup, "pcap interface"}, handle_{handle} {}

private:
    unsigned send(std::span<Mbuf*> packets) noexcept override {
        unsigned count = 0;
        for (; count < packets.size(); ++count) {
            const Bytes frame = flatten(*packets[count]);
            if (pcap_inject(handle_, frame.data(), frame.size()) >= 0) continue;
            if (errno == EAGAIN) break;
            const bool too_long = errno == EMSGSIZE;
            complaints_.raise(too_long ? Complaints::oversized : Complaints::failure,
                              "a frame of %zu bytes cannot be sent: %m; such frames are dropped", frame.size());
            count_lost(frame.size(), too_long ? DropReason::too_long : DropReason::queue_error);
        }
        return Sender::send(packets.first(count));
    }

    pcap_t* handle_;
};

class PcapDevice final : public Device {
public:
    explicit PcapDevice(const DeviceRequest& request) : Device{pcap_driver.name, request} {
        const Arguments arguments{
            request, {"rx_pcap", "tx_pcap", "rx_iface", "rx_iface_in", "tx_iface", "iface", "phy_mac", "infinite_rx"}};
        const bool repeats = arguments.number("infinite_rx", 0, 0, 1) != 0;
        const bool own_address = arguments.number("phy_mac", 0, 0, 1) != 0;
        for (const auto& [key, value] : request.arguments) {
            if (key == "rx_pcap") sources_.emplace_back(request.name, value, repeats);
            if (key.find("iface") != std::string::npos) add_interface(key, value);
            if (key == "tx_pcap") sinks_.emplace_back(std::in_place_type<OutputFile>, request.name, value);
        }
        if (sources_.empty() && sinks_.empty()) {
            throw Error{EINVAL, format("{} has nothing to read or write", request.name),
                        "add rx_pcap=FILE, tx_pcap=FILE or iface=NAME"};
        }
        if (repeats && std::ranges::all_of(sources_, &Source::live))
            throw Error{EINVAL, format("{}: infinite_rx needs a file", request.name), "add rx_pcap=FILE"};
        if (own_address && interfaces_.empty())
            throw Error{EINVAL, format("{}: phy_mac needs an interface", request.name), "add iface=NAME"};
        if (own_address) set_mac_address(interfaces_.front().address());
        if (!interfaces_.empty()) info_.interface = interfaces_.front().name();
        info_.max_rx_queues = sources_.empty() ? sinks_.size() : sources_.size();
        info_.max_tx_queues = sinks_.empty() ? sources_.size() : sinks_.size();
        info_.rx_offloads = info_.rx_offloads | RxOffload::timestamp;
    }

    void create_queues(const PortConfig& config, unsigned port, std::span<QueueSlot> rx,
                       std::span<QueueSlot> tx) override {
        if (!rx.empty() && rx.size() < sources_.size()) {
            software_log.warning("{}: {} is not read, as the port has {} receive queues; give it {} (--rxq)",
                                 info_.name, sources_[rx.size()].name(), rx.size(), sources_.size());
        }
        Device::create_queues(config, port, rx, tx);
    }

    std::uint64_t missed() override {
        std::uint64_t total = 0;
        for (const Source& source : sources_) total += source.missed();
        return total;
    }

    std::vector<NamedCounter> counters() override { return {{"pcap_file_errors", file_errors_}}; }

private:
    // With iface, one socket serves both ways, and so does not hear what it sends.
    void add_interface(const std::string& key, const std::string& name) {
        interfaces_.emplace_back(info_.name, name);
        const bool receives = key != "tx_iface";
        const pcap_direction_t direction = key == "rx_iface_in" ? PCAP_D_IN : PCAP_D_INOUT;
        const Handle handle = open_interface(info_.name, name, receives ? std::optional{direction} : std::nullopt);
        if (receives) sources_.emplace_back(handle, name);
        if (!key.starts_with("rx")) sinks_.emplace_back(handle);
    }

    std::unique_ptr<Receiver> make_receiver(const QueueSetup& setup) override {
        if (sources_.empty()) return std::make_unique<Receiver>(setup, "none");
        return std::make_unique<PcapReceiver>(setup, sources_[setup.index], file_errors_);
    }

    std::unique_ptr<Sender> make_sender(const QueueSetup& setup) override {
        if (sinks_.empty()) return std::make_unique<Sender>(setup, "null");
        if (auto* const file = std::get_if<OutputFile>(&sinks_[setup.index]))
            return std::make_unique<FileSender>(setup, *file, file_errors_);
        return std::make_unique<InterfaceSender>(setup, std::get<Handle>(sinks_[setup.index]).get());
    }

    bool link_is_up() override { return std::ranges::all_of(interfaces_, &Interface::running); }

    std::list<Interface> interfaces_;
    std::vector<Source> sources_;
    std::vector<std::variant<Handle, OutputFile>> sinks_;
    FileErrors file_errors_{0};
};

}  // namespace

const Driver pcap_driver{"net_pcap", nullptr, probe<PcapDevice>};

}  // namespace millrace::software
