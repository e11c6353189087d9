#include "source.hpp"

#include <sys/stat.h>

namespace millrace::software {

namespace {

constexpr int live_buffer_bytes = 32 << 20;
constexpr std::size_t most_loaded_bytes = std::size_t{4} << 30;

}  // namespace

Handle open_interface(const std::string& name, std::optional<pcap_direction_t> capture) {
    char problem[PCAP_ERRBUF_SIZE] = "";
    pcap_t* const raw = pcap_create(name.c_str(), problem);
    if (raw == nullptr) throw Error{EIO, format("{}: {}", name, problem)};
    Handle handle{raw, pcap_close};
    pcap_set_tstamp_precision(raw, PCAP_TSTAMP_PRECISION_NANO);
    pcap_set_immediate_mode(raw, 1);
    pcap_set_promisc(raw, capture.has_value());
    pcap_set_snaplen(raw, capture ? UINT16_MAX + frame_overhead : sizeof(EthernetHeader));
    pcap_set_buffer_size(raw, capture ? live_buffer_bytes : getpagesize());
    if (const int status = pcap_activate(raw); status < 0) {
        const std::string cause = format("{}: {} ({})", name, pcap_statustostr(status), pcap_geterr(raw));
        if (status == PCAP_ERROR_IFACE_NOT_UP) throw Error{ENETDOWN, cause, format("run: ip link set {} up", name)};
        throw status == PCAP_ERROR_PERM_DENIED ? Error{EPERM, cause, raw_socket_remedy} : Error{EIO, cause};
    }
    capture_file::require_ethernet(pcap_datalink(raw), name);
    if (pcap_setnonblock(raw, 1, problem) != 0 || pcap_setdirection(raw, capture.value_or(PCAP_D_IN)) != 0) {
        throw Error{EIO, format("{}: {}{}", name, problem, pcap_geterr(raw))};
    }
    return handle;
}

Source::Source(const std::string& path, bool repeats)
    : name_{path}, file_{capture_file::Reader::open(path)}, remains_{true} {
    if (repeats) load_all();
}

void Source::load_all() {
    const auto check_size = [&](std::size_t bytes) {
        if (bytes <= most_loaded_bytes) return;
        throw Error{EFBIG, format("{} is over 4 GB, too large for infinite_rx", name_), "cut it with editcap"};
    };
    struct stat status {};
    stat(name(), &status);
    check_size(status.st_size);
    std::vector<Frame> frames;
    for (; const Frame* const frame = peek(); pop()) {
        check_size(loaded_bytes_.size() + frames.size() * sizeof(Frame));  // a pipe has no size of its own
        loaded_bytes_.insert(loaded_bytes_.end(), frame->bytes.begin(), frame->bytes.end());
        frames.push_back(*frame);
    }
    Bytes rest = loaded_bytes_;
    for (Frame& frame : frames) {
        frame.bytes = rest.first(frame.bytes.size());
        rest = rest.subspan(frame.bytes.size());
    }
    loaded_ = std::move(frames);
}

const Frame* Source::peek() noexcept {
    if (!frame_) frame_ = next();
    return frame_ ? &*frame_ : nullptr;
}

std::optional<Frame> Source::next() noexcept {
    if (!loaded_.empty()) return loaded_[next_loaded_++ % loaded_.size()];
    if (remains_) {
        if (const std::optional<Frame> frame = file_->next()) return frame;
        problem_ = file_->problem();
        remains_ = problem_ != nullptr;
    }
    // An interface fails when it is down or deleted. That loses no frame, and the port reports it as what it is.
    pcap_pkthdr* header = nullptr;
    const std::uint8_t* bytes = nullptr;
    if (!live() || pcap_next_ex(interface_.get(), &header, &bytes) != 1) return std::nullopt;
    return capture_file::frame_of(*header, bytes);
}

std::uint64_t Source::missed() const noexcept {
    pcap_stat counts{};
    return live() && pcap_stats(interface_.get(), &counts) == 0 ? counts.ps_drop : 0;
}

}  // namespace millrace::software
