#include "captures.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "software/interface.hpp"

namespace millrace::software {

namespace {

constexpr int live_buffer_bytes = 32 << 20;
constexpr std::size_t most_loaded_bytes = std::size_t{4} << 30;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

bool is_regular(FILE* file) {
    struct stat status {};
    return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
}

// The lock keeps a capture from being written over while a queue reads or writes it, under whatever name.
File open_file(const std::string& device, const std::string& path, bool writes) {
    File file{std::fopen(path.c_str(), writes ? "abe" : "rbe"), std::fclose};
    if (!file) throw Error::from_errno(errno, format("{}: opening {}", device, path), "check the path");
    if (is_regular(file.get()) && flock(fileno(file.get()), (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 &&
        errno == EWOULDBLOCK) {
        throw Error{EBUSY, format("{}: {} would be written while another queue uses it", device, path),
                    "give each tx_pcap a file of its own"};
    }
    return file;
}

void require_ethernet(pcap_t* handle, const std::string& device, const std::string& name) {
    const int type = pcap_datalink(handle);
    if (type == DLT_EN10MB) return;
    const char* const type_name = pcap_datalink_val_to_name(type);
    throw Error{
        ENOTSUP,
        format("{}: {} has the link type {} ({}), not Ethernet", device, name,
               type_name != nullptr ? type_name : std::to_string(type), pcap_datalink_val_to_description_or_dlt(type)),
        "capture on an Ethernet interface, or convert it with tcprewrite --dlt=enet"};
}

}  // namespace

Handle open_interface(const std::string& device, const std::string& name, std::optional<pcap_direction_t> capture) {
    char problem[PCAP_ERRBUF_SIZE] = "";
    pcap_t* const raw = pcap_create(name.c_str(), problem);
    if (raw == nullptr) throw Error{EIO, format("{}: {}: {}", device, name, problem)};
    Handle handle{raw, pcap_close};
    pcap_set_tstamp_precision(raw, PCAP_TSTAMP_PRECISION_NANO);
    pcap_set_immediate_mode(raw, 1);
    pcap_set_promisc(raw, capture.has_value());
    pcap_set_snaplen(raw, capture ? UINT16_MAX + frame_overhead : sizeof(EthernetHeader));
    pcap_set_buffer_size(raw, capture ? live_buffer_bytes : getpagesize());
    if (const int status = pcap_activate(raw); status < 0) {
        const std::string cause = format("{}: {}: {} ({})", device, name, pcap_statustostr(status), pcap_geterr(raw));
        if (status == PCAP_ERROR_IFACE_NOT_UP) throw Error{ENETDOWN, cause, format("run: ip link set {} up", name)};
        throw status == PCAP_ERROR_PERM_DENIED ? Error{EPERM, cause, raw_socket_remedy} : Error{EIO, cause};
    }
    require_ethernet(raw, device, name);
    if (pcap_setnonblock(raw, 1, problem) != 0 || pcap_setdirection(raw, capture.value_or(PCAP_D_IN)) != 0) {
        throw Error{EIO, format("{}: {}: {}{}", device, name, problem, pcap_geterr(raw))};
    }
    return handle;
}

Source::Source(const std::string& device, const std::string& path, bool repeats) : name_{path} {
    File file = open_file(device, path, false);
    char problem[PCAP_ERRBUF_SIZE] = "";
    pcap_t* const raw = pcap_fopen_offline_with_tstamp_precision(file.get(), PCAP_TSTAMP_PRECISION_NANO, problem);
    if (raw == nullptr)
        throw Error{EINVAL, format("{}: {} cannot be read: {}", device, path, problem), "give a pcap or pcapng file"};
    static_cast<void>(file.release());  // NOLINT(bugprone-unused-return-value): the handle closes it
    handle_ = Handle{raw, pcap_close};
    require_ethernet(raw, device, path);
    if (repeats) load_all(device);
}

void Source::load_all(const std::string& device) {
    const auto check_size = [&](std::size_t bytes) {
        if (bytes <= most_loaded_bytes) return;
        throw Error{EFBIG, format("{}: {} is over 4 GB, too large for infinite_rx", device, name_),
                    "cut it with editcap"};
    };
    struct stat status {};
    fstat(fileno(pcap_file(handle_.get())), &status);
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
    if (!frame_ && !loaded_.empty()) frame_ = loaded_[next_loaded_++ % loaded_.size()];
    if (frame_) return &*frame_;
    if (ended_) return nullptr;
    pcap_pkthdr* header = nullptr;
    const std::uint8_t* bytes = nullptr;
    const int status = pcap_next_ex(handle_.get(), &header, &bytes);
    failed_ |= status == PCAP_ERROR;
    ended_ = status != 1 && !live_;
    if (status != 1) return nullptr;
    // At this precision the field named for microseconds holds nanoseconds.
    const std::uint64_t nanoseconds =
        static_cast<std::uint64_t>(header->ts.tv_sec) * std::nano::den + header->ts.tv_usec;
    return &frame_.emplace(Frame{{bytes, header->caplen}, header->len, nanoseconds});
}

std::uint64_t Source::missed() const noexcept {
    pcap_stat counts{};
    return live_ && pcap_stats(handle_.get(), &counts) == 0 ? counts.ps_drop : 0;
}

OutputFile::OutputFile(const std::string& device, const std::string& path)
    : path_{path}, file_{open_file(device, path, true)} {}

void OutputFile::begin() {
    if (!file_) return;
    const Handle format_of_file{
        pcap_open_dead_with_tstamp_precision(DLT_EN10MB, longest_capture, PCAP_TSTAMP_PRECISION_NANO), pcap_close};
    if (!is_regular(file_.get()) || ftruncate(fileno(file_.get()), 0) == 0)
        dumper_.reset(pcap_dump_fopen(format_of_file.get(), file_.release()));
    if (!dumper_ || !flush())
        throw Error::from_errno(errno, format("writing {}", path_), "make room, or choose another file");
}

void OutputFile::write(Bytes frame, std::uint64_t nanoseconds) noexcept {
    const auto length = static_cast<std::uint32_t>(frame.size());
    const pcap_pkthdr header{
        {static_cast<time_t>(nanoseconds / std::nano::den), static_cast<suseconds_t>(nanoseconds % std::nano::den)},
        length,
        length};
    // After a failure the file ends in a part of a frame, and nothing behind that could be read.
    if (dumper_ && std::ferror(pcap_dump_file(dumper_.get())) == 0)
        pcap_dump(reinterpret_cast<u_char*>(dumper_.get()), &header, frame.data());
}

bool OutputFile::flush() noexcept {
    return dumper_ && pcap_dump_flush(dumper_.get()) == 0 && std::ferror(pcap_dump_file(dumper_.get())) == 0;
}

}  // namespace millrace::software
