#include "wires.hpp"

#include <fcntl.h>
#include <pcap/pcap.h>

#include <millrace/error.hpp>

namespace simcard {
namespace {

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
    bool write(Bytes frame) override { return ::write(tap_.get(), frame.data(), frame.size()) >= 0; }

private:
    FileDescriptor tap_;
    std::array<std::uint8_t, snapshot_length> buffer_{};
};

void require_ethernet(pcap_t* capture, const std::string& name) {
    const int type = pcap_datalink(capture);
    if (type == DLT_EN10MB) return;
    throw Error{EINVAL, format("{} carries {} frames", name, pcap_datalink_val_to_description_or_dlt(type)),
                "a wire needs Ethernet"};
}

std::optional<Bytes> next_frame(pcap_t* capture, const std::string& name, pcap_pkthdr*& header) {
    const std::uint8_t* data = nullptr;
    const int result = pcap_next_ex(capture, &header, &data);
    if (result == PCAP_ERROR) throw Error{EIO, format("reading {}: {}", name, pcap_geterr(capture))};
    return result == 1 ? std::optional{Bytes{data, header->caplen}} : std::nullopt;
}

class FileWire : public Wire {
public:
    explicit FileWire(const WireChoice& choice) : in_name_{choice.in}, out_name_{choice.out} {
        if (!in_name_.empty()) {
            char problem[PCAP_ERRBUF_SIZE] = "";
            FILE* file = open_file(in_name_, "re");
            in_.reset(pcap_fopen_offline(file, problem));
            if (!in_) {
                std::fclose(file);
                throw Error{EINVAL, format("reading {}: {}", in_name_, problem), "give a pcap or pcapng file"};
            }
            require_ethernet(in_.get(), in_name_);
        }
        if (out_name_.empty()) return;
        const Capture kind{
            pcap_open_dead_with_tstamp_precision(DLT_EN10MB, snapshot_length, PCAP_TSTAMP_PRECISION_NANO), pcap_close};
        out_.reset(pcap_dump_fopen(kind.get(), open_file(out_name_, "we")));
        if (!out_) throw Error{EIO, format("writing {}: {}", out_name_, pcap_geterr(kind.get()))};
        flush_file();
    }

    std::optional<Bytes> read() override {
        if (!in_) return std::nullopt;
        pcap_pkthdr* header = nullptr;
        const auto frame = next_frame(in_.get(), in_name_, header);
        if (!frame) in_.reset();
        if (frame && header->caplen < header->len && !std::exchange(warned_, true)) {
            logger.warning("{} holds only the start of some frames, and just that is sent", in_name_);
        }
        return frame;
    }

    bool write(Bytes frame) override {
        const std::int64_t time = now(CLOCK_REALTIME);
        const auto length = static_cast<bpf_u_int32>(frame.size());
        const pcap_pkthdr header{{time / second, time % second}, length, length};
        pcap_dump(reinterpret_cast<u_char*>(out_.get()), &header, frame.data());
        return true;
    }

    void flush() override { flush_file(); }

private:
    static FILE* open_file(const std::string& name, const char* mode) {
        FILE* file = std::fopen(name.c_str(), mode);
        if (file == nullptr) throw Error::from_errno(errno, format("opening {}", name));
        return file;
    }
    void flush_file() {
        if (pcap_dump_flush(out_.get()) != 0 || std::ferror(pcap_dump_file(out_.get())) != 0) {
            throw Error::from_errno(errno, format("writing {}", out_name_));
        }
    }

    std::string in_name_, out_name_;
    Capture in_{nullptr, pcap_close};
    std::unique_ptr<pcap_dumper_t, void (*)(pcap_dumper_t*)> out_{nullptr, pcap_dump_close};
    bool warned_ = false;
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
        require_ethernet(capture, name);
        pcap_setdirection(capture, PCAP_D_IN);
        pcap_setnonblock(capture, 1, problem);
        fcntl(pcap_fileno(capture), F_SETFD, FD_CLOEXEC);
    }
    int descriptor() const override { return pcap_get_selectable_fd(capture_.get()); }
    std::optional<Bytes> read() override {
        pcap_pkthdr* header = nullptr;
        return next_frame(capture_.get(), name_, header);
    }
    // Another thread is reading, so this stays clear of libpcap's state.
    bool write(Bytes frame) override { return ::write(descriptor(), frame.data(), frame.size()) >= 0; }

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
    port.generator.size = choice.size;
    port.generator.flows = choice.flows;
    port.generator.count = choice.count;
    switch (choice.kind) {
        case WireKind::pcap: return std::make_unique<FileWire>(choice);
        case WireKind::tap: return tap_wire(open_tap(choice.name, max_frame - header_length));
        case WireKind::iface: return std::make_unique<InterfaceWire>(choice.name);
        default: return nullptr;
    }
}

}  // namespace simcard
