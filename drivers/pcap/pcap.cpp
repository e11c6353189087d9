// net_pcap: each rx_* argument is a receive queue, and each tx_* argument a send queue.
#include <sys/epoll.h>

#include <deque>
#include <variant>

#include "file/writer.hpp"
#include "software/drivers.hpp"
#include "source.hpp"

namespace millrace::software {

namespace {

using capture_file::longest_frame;
using capture_file::Writer;
using FileErrors = std::atomic<std::uint64_t>;

/// A port with fewer queues than sources shares them out, so a queue may have several.
class PcapReceiver final : public Receiver {
public:
    PcapReceiver(const QueueSetup& setup, std::vector<Source*> sources, FileErrors& file_errors)
        : Receiver{setup, sources[0]->live() ? "pcap interface" : "pcap file"},
          sources_{std::move(sources)},
          file_errors_{file_errors} {
        if (!setup.config.waitable) return;
        interfaces_ = detail::FileDescriptor{epoll_create1(EPOLL_CLOEXEC)};
        for (const Source* source : sources_) {
            epoll_event readable{.events = EPOLLIN};
            if (!interfaces_ ||
                (source->live() && epoll_ctl(interfaces_.get(), EPOLL_CTL_ADD, source->fd(), &readable) != 0))
                throw Error::from_errno(errno, "making a queue waitable", "raise the limit with ulimit -n");
        }
    }

    unsigned waiting() const noexcept override {
        return std::ranges::count_if(sources_, [this](Source* source) { return peek(*source) != nullptr; });
    }

private:
    int wake_fd() const noexcept override { return interfaces_.get(); }

    unsigned receive(std::span<Mbuf*> packets) noexcept override {
        unsigned count = 0;
        for (std::size_t tried = 0; tried < sources_.size() && count == 0; ++tried)
            count = receive_from(*sources_[turn_++ % sources_.size()], packets);
        return count;
    }

    // A frame for which there is no buffer stays in the source, so a file loses nothing.
    unsigned receive_from(Source& source, std::span<Mbuf*> packets) noexcept {
        unsigned count = 0;
        for (std::size_t tried = 0; tried < packets.size(); ++tried, source.pop()) {
            const Frame* const frame = peek(source);
            if (frame == nullptr) break;
            if (!is_ethernet(*frame, source) || !deliverable(frame->bytes.size(), frame->length, source.name()))
                continue;
            packets[count] = copy(frame->bytes, frame->nanoseconds);
            if (packets[count] == nullptr) break;
            ++count;
        }
        return count;
    }

    const Frame* peek(Source& source) const noexcept {
        const Frame* const frame = source.peek();
        if (const char* const problem = source.problem()) {
            complaints_.fail(EIO, "give a whole copy", "%s is cut off or damaged, and is read no further: %s",
                             source.name(), problem);
            ++file_errors_;
            slot_.count_drop(DropReason::queue_error);
            source.give_up();
        }
        return frame;
    }

    bool is_ethernet(const Frame& frame, const Source& source) noexcept {
        if (frame.link_type == capture_file::ethernet) return true;
        complaints_.raise(Complaints::foreign, "%s has a frame of link type %d, not Ethernet; such frames are dropped",
                          source.name(), frame.link_type);
        slot_.count_drop(DropReason::wrong_headers);
        return false;
    }

    std::vector<Source*> sources_;
    std::size_t turn_ = 0;
    detail::FileDescriptor interfaces_;
    FileErrors& file_errors_;
};

class PcapSender : public Sender {
public:
    using Sender::Sender;

protected:
    bool fits(const Mbuf& packet) const noexcept override { return packet.pkt_len <= longest_frame; }
    Bytes flatten(const Mbuf& packet) noexcept {
        return packet.next == nullptr ? packet.bytes() : Bytes{flat_.data(), packet.copy_to(flat_)};
    }

private:
    std::vector<std::uint8_t> flat_ = std::vector<std::uint8_t>(longest_frame);
};

class FileSender final : public PcapSender {
public:
    FileSender(const QueueSetup& setup, Writer& file, FileErrors& file_errors)
        : PcapSender{setup, "pcap file"}, file_{file}, file_errors_{file_errors} {}

private:
    // Each burst is flushed, so that the file is whole however the program ends.
    unsigned send(std::span<Mbuf*> packets) noexcept override {
        const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
        for (const Mbuf* packet : packets) file_.add(flatten(*packet), now.count());
        if (const std::size_t lost = file_.flush(); lost != 0) {
            errno = file_.error();
            complaints_.fail(errno, Writer::remedy, "%s cannot be written, so frames are dropped: %m",
                             file_.path().c_str());
            ++file_errors_;
            for (const Mbuf* packet : packets.last(lost)) count_lost(packet->pkt_len, DropReason::queue_error);
        }
        return Sender::send(packets);
    }

    Writer& file_;
    FileErrors& file_errors_;
};

struct InterfaceSink {
    const Netdev& interface;
    Handle handle;
};

class InterfaceSender final : public PcapSender {
public:
    InterfaceSender(const QueueSetup& setup, const InterfaceSink& sink)
        : PcapSender{setup, "pcap interface"}, sink_{sink} {}

private:
    unsigned send(std::span<Mbuf*> packets) noexcept override {
        if (!sink_.interface.running()) return drop_for_link(packets);
        unsigned count = 0;
        for (; count < packets.size(); ++count) {
            const Bytes frame = flatten(*packets[count]);
            if (pcap_inject(sink_.handle.get(), frame.data(), frame.size()) >= 0) continue;
            if (errno == EAGAIN) break;
            if (errno == EMSGSIZE) {
                complain_of_length(frame.size());
                count_lost(frame.size(), DropReason::too_long);
            } else if (const int number = errno; sink_.interface.running() && number != ENETDOWN) {
                errno = number;
                complaints_.raise(Complaints::refused,
                                  "a frame of %zu bytes cannot be sent: %m; such frames are dropped", frame.size());
                count_lost(frame.size(), DropReason::queue_error);
            } else {
                count_lost(frame.size(), DropReason::link_down);
            }
        }
        return Sender::send(packets.first(count));
    }

    const InterfaceSink& sink_;
};

class PcapDevice final : public Device {
public:
    explicit PcapDevice(const DeviceRequest& request) : Device{pcap_driver.name, request} {
        const Arguments arguments{
            request, {"rx_pcap", "tx_pcap", "rx_iface", "rx_iface_in", "tx_iface", "iface", "phy_mac", "infinite_rx"}};
        const bool repeats = arguments.number("infinite_rx", 0, 0, 1) != 0;
        const bool own_address = arguments.number("phy_mac", 0, 0, 1) != 0;
        for (const auto& [key, value] : request.arguments) {
            if (key.find("iface") != std::string::npos) add_interface(value);
            add_end(key, value, repeats);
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
        info_.rx_queue_offloads = info_.rx_offloads = info_.rx_offloads | RxOffload::timestamp;
    }

    void bring_up(const PortConfig& config) override {
        for (Sink& sink : sinks_) {
            if (auto* const file = std::get_if<Writer>(&sink)) file->begin();
        }
        receives_ = *config.rx_queues != 0;
        Device::bring_up(config);
    }

    std::uint64_t missed() override {
        std::uint64_t total = 0;
        for (const Source& source : sources_) total += source.missed();
        return total;
    }

    bool input_remains() override { return receives_ && std::ranges::any_of(sources_, &Source::remains); }

    std::vector<NamedCounter> counters() override { return {{"pcap_file_errors", file_errors_}}; }

private:
    using Sink = std::variant<InterfaceSink, Writer>;

    // With iface, one socket serves both ways, and so does not hear what it sends.
    void add_end(const std::string& key, const std::string& name, bool repeats) try {
        if (key == "rx_pcap") sources_.emplace_back(name, repeats);
        if (key == "tx_pcap") sinks_.emplace_back(std::in_place_type<Writer>, name);
        if (key.find("iface") == std::string::npos) return;
        const bool receives = key != "tx_iface";
        const pcap_direction_t direction = key == "rx_iface_in" ? PCAP_D_IN : PCAP_D_INOUT;
        const Handle handle = open_interface(name, receives ? std::optional{direction} : std::nullopt);
        if (receives) sources_.emplace_back(handle, name);
        if (!key.starts_with("rx")) sinks_.emplace_back(InterfaceSink{interfaces_.back(), handle});
    } catch (const Error& error) {
        throw Error{error.code().value(), format("{}: {}", info_.name, error.cause()), error.remedy()};
    }

    std::unique_ptr<Receiver> make_receiver(const QueueSetup& setup) override {
        if (sources_.empty()) return std::make_unique<Receiver>(setup, "none");
        std::vector<Source*> share;
        for (std::size_t i = setup.index; i < sources_.size(); i += *setup.config.rx_queues)
            share.push_back(&sources_[i]);
        return std::make_unique<PcapReceiver>(setup, std::move(share), file_errors_);
    }

    std::unique_ptr<Sender> make_sender(const QueueSetup& setup) override {
        if (sinks_.empty()) return std::make_unique<Sender>(setup, "null");
        if (auto* const file = std::get_if<Writer>(&sinks_[setup.index]))
            return std::make_unique<FileSender>(setup, *file, file_errors_);
        return std::make_unique<InterfaceSender>(setup, std::get<InterfaceSink>(sinks_[setup.index]));
    }

    std::deque<Source> sources_;
    std::vector<Sink> sinks_;
    bool receives_ = true;
    FileErrors file_errors_{0};
};

}  // namespace

const Driver pcap_driver{"net_pcap", nullptr, probe<PcapDevice>};

}  // namespace millrace::software
