#include "reader.hpp"

#include <ratio>

#include <millrace/error.hpp>

#include "pcapng.hpp"

namespace millrace::capture_file {

namespace {

struct Compressor {
    std::string_view magic, name, unpacker;
};
constexpr Compressor compressors[] = {
    {"\x1f\x8b", "gzip", "gunzip"},         {"BZh", "bzip2", "bunzip2"},          {"\xfd\x37zX", "xz", "unxz"},
    {"\x28\xb5\x2f\xfd", "zstd", "unzstd"}, {"\x04\x22\x4d\x18", "lz4", "unlz4"}, {"PK\x03\x04", "zip", "unzip"},
};

Error unreadable(const std::string& path, const char* problem) {
    return {EINVAL, format("{} cannot be read: {}", path, problem), "give a pcap or pcapng file"};
}

// The bytes are put back, since a pipe cannot be rewound.
std::string peek_magic(FILE* file) {
    std::string magic(4, '\0');
    magic.resize(std::fread(magic.data(), 1, magic.size(), file));
    for (std::size_t i = magic.size(); i-- > 0;) std::ungetc(static_cast<unsigned char>(magic[i]), file);
    return magic;
}

class PcapReader final : public Reader {
public:
    PcapReader(File file, const std::string& path) {
        char problem[PCAP_ERRBUF_SIZE] = "";
        handle_.reset(pcap_fopen_offline_with_tstamp_precision(file.get(), PCAP_TSTAMP_PRECISION_NANO, problem));
        if (!handle_) throw unreadable(path, problem);
        static_cast<void>(file.release());  // NOLINT(bugprone-unused-return-value): the handle closes it
        require_ethernet(pcap_datalink(handle_.get()), path);
    }

    std::optional<Frame> next() noexcept override {
        pcap_pkthdr* header = nullptr;
        const std::uint8_t* bytes = nullptr;
        if (status_ == 1) status_ = pcap_next_ex(handle_.get(), &header, &bytes);
        if (status_ != 1) return std::nullopt;
        return frame_of(*header, bytes);
    }

    const char* problem() const noexcept override {
        return status_ == PCAP_ERROR ? pcap_geterr(handle_.get()) : nullptr;
    }

private:
    std::unique_ptr<pcap_t, void (*)(pcap_t*)> handle_{nullptr, pcap_close};
    int status_ = 1;
};

}  // namespace

Frame frame_of(const pcap_pkthdr& header, const std::uint8_t* bytes) noexcept {
    // At this precision the field named for microseconds holds nanoseconds.
    const std::uint64_t time = static_cast<std::uint64_t>(header.ts.tv_sec) * std::nano::den + header.ts.tv_usec;
    return {{bytes, header.caplen}, header.len, time};
}

void require_ethernet(int link_type, const std::string& name) {
    if (link_type == ethernet) return;
    const char* const type_name = pcap_datalink_val_to_name(link_type);
    throw Error{ENOTSUP,
                format("{} has the link type {} ({}), not Ethernet", name,
                       type_name != nullptr ? type_name : std::to_string(link_type),
                       pcap_datalink_val_to_description_or_dlt(link_type)),
                "capture on an Ethernet interface, or convert it with tcprewrite --dlt=enet"};
}

std::unique_ptr<Reader> Reader::open(const std::string& path) {
    File file = open_locked(path, false);
    const std::string magic = peek_magic(file.get());
    for (const Compressor& each : compressors) {
        if (!magic.starts_with(each.magic)) continue;
        throw Error{ENOTSUP, format("{} is compressed with {}", path, each.name),
                    format("unpack it with {} first", each.unpacker)};
    }
    if (magic != "\n\r\r\n") return std::make_unique<PcapReader>(std::move(file), path);
    auto reader = std::make_unique<PcapngReader>(std::move(file));
    const std::optional<int> link_type = reader->find_link_type();
    if (reader->problem() != nullptr) throw unreadable(path, reader->problem());
    require_ethernet(link_type.value_or(ethernet), path);
    return reader;
}

}  // namespace millrace::capture_file
