#include "wires.hpp"

#include <fcntl.h>
#include <pcap/pcap.h>

#include <millrace/error.hpp>

#include "file/reader.hpp"
#include "file/writer.hpp"

namespace simcard {
namespace {

namespace capture_file = millrace::capture_file;
using millrace::Error;
using millrace::format;
using Capture = std::unique_ptr<pcap_t, void (*)(pcap_t*)>;

constexpr int snapshot_length = 65535;

class TapWire : public Wire {
public:
    explicit TapWire(FileDescriptor tap) : tap_{std::move(tap)} {}
    int descriptor() const override { return tap_.get(); }
    std::optional<Bytes> read() override {
        const ssize_t length = ::read(tap_.get(), buffer_.data(), buffer_.size());
        if (length < 0 && errno != EAGAIN) throw Error::from_errno(errno, "reading a TAP device", "was it deleted?");
        return length > 0 ? std::optional{Bytes{buffer_}.first(length)} : std::nullopt;
    }
    bool write(Bytes frame, std::int64_t /*time*/) override {
        return ::write(tap_.get(), frame.data(), frame.size()) >= 0;
    }

private:
    FileDescriptor tap_;
    std::array<std::uint8_t, snapshot_length> buffer_{};
};

class FileWire : public Wire {
public:
    FileWire(Port& port, const WireChoice& choice) : port_{port}, in_name_{choice.in} {
        if (!in_name_.empty()) in_ = capture_file::Reader::open(in_name_);
        if (!choice.out.empty()) out_.emplace(choice.out).begin();
    }

    std::optional<Bytes> read() override {
        while (const auto frame = in_ ? in_->next() : std::nullopt) {
            if (frame->link_type != capture_file::ethernet) {
                warn_once(warned_of_type_, "holds frames that are not Ethernet, and those are dropped");
                port_.drop(Drop::wire_full);
                continue;
            }
            if (frame->bytes.size() < frame->length)
                warn_once(warned_of_snap_, "holds only the start of some frames, and just that is sent");
            return frame->bytes;
        }
        if (in_ && in_->problem() != nullptr) {
            throw Error{EIO, format("{} is cut off or damaged: {}", in_name_, in_->problem()), "give a whole copy"};
        }
        in_.reset();
        return std::nullopt;
    }

    bool write(Bytes frame, std::int64_t time) override {
        out_->add(frame, (time != 0 ? time : instant()) + since_1970_);
        return true;
    }

    void flush() override {
        for (std::size_t lost = out_->flush(); lost != 0; --lost) port_.drop(Drop::wire_full);
        if (out_->error() != 0)
            throw Error::from_errno(out_->error(), format("writing {}", out_->path()), capture_file::Writer::remedy);
    }

private:
    void warn_once(bool& warned, const char* words) const {
        if (!std::exchange(warned, true)) logger.warning("{} {}", in_name_, words);
    }

    Port& port_;
    const std::int64_t since_1970_ = now(CLOCK_REALTIME) - now();
    std::string in_name_;
    std::unique_ptr<capture_file::Reader> in_;
    std::optional<capture_file::Writer> out_;
    bool warned_of_type_ = false, warned_of_snap_ = false;
};

class InterfaceWire : public Wire {
public:
    explicit InterfaceWire(const std::string& name) : name_{name} {
        char problem[PCAP_ERRBUF_SIZE] = "";
        capture_.reset(pcap_create(name.c_str(), problem));
        if (!capture_) throw Error{ENODEV, format("opening interface {}: {}", name, problem)};
        pcap_t* capture = capture_.get();
        pcap_set_snaplen(capture, max_frame);
        pcap_set_buffer_size(capture, 32 << 20);
        pcap_set_promisc(capture, 1);
        pcap_set_immediate_mode(capture, 1);
        if (const int status = pcap_activate(capture); status < 0) {
            throw Error{EIO, format("opening interface {}: {}", name, pcap_statustostr(status)),
                        status == PCAP_ERROR_PERM_DENIED ? "this wire needs CAP_NET_RAW" : "it must exist and be up"};
        }
        capture_file::require_ethernet(pcap_datalink(capture), name);
        pcap_setdirection(capture, PCAP_D_IN);
        pcap_setnonblock(capture, 1, problem);
        fcntl(pcap_fileno(capture), F_SETFD, FD_CLOEXEC);
    }
    int descriptor() const override { return pcap_get_selectable_fd(capture_.get()); }
    std::optional<Bytes> read() override {
        pcap_pkthdr* header = nullptr;
        const std::uint8_t* data = nullptr;
        const int result = pcap_next_ex(capture_.get(), &header, &data);
        if (result == PCAP_ERROR) throw Error{EIO, format("reading {}: {}", name_, pcap_geterr(capture_.get()))};
        return result == 1 ? std::optional{Bytes{data, header->caplen}} : std::nullopt;
    }
    // Another thread is reading, so this stays clear of libpcap's state.
    bool write(Bytes frame, std::int64_t /*time*/) override {
        return ::write(descriptor(), frame.data(), frame.size()) >= 0;
    }

private:
    std::string name_;
    Capture capture_{nullptr, pcap_close};
};

}  // namespace

std::unique_ptr<Wire> tap_wire(FileDescriptor tap) { return std::make_unique<TapWire>(std::move(tap)); }

std::unique_ptr<Wire> connect(Port& port, const WireChoice& choice) {
    port.wire = choice.kind;
    port.patient = choice.kind == WireKind::gen || !choice.in.empty();
    port.launcher_listens = !choice.name.empty() || !choice.out.empty();
    port.cable.set(choice.cable);
    port.generator.size = choice.size;
    port.generator.flows = choice.flows;
    port.generator.count = choice.count;
    switch (choice.kind) {
        case WireKind::pcap: return std::make_unique<FileWire>(port, choice);
        case WireKind::tap: return tap_wire(open_tap(choice.name, max_frame - header_length));
        case WireKind::iface: return std::make_unique<InterfaceWire>(choice.name);
        default: return nullptr;
    }
}

}  // namespace simcard
