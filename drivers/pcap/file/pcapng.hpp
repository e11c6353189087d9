// libpcap refuses valid pcapng whose interfaces differ in snap length or link type, or whose sections do in byte order.
#pragma once

#include <vector>

#include "reader.hpp"

namespace millrace::capture_file {

class PcapngReader final : public Reader {
public:
    static constexpr std::size_t most_interfaces = 65536;  ///< in one section

    explicit PcapngReader(File file);

    /// Before next(): Ethernet if an interface ahead of the first frame has that, or else the type of one of those.
    std::optional<int> find_link_type() noexcept;
    std::optional<Frame> next() noexcept override;
    const char* problem() const noexcept override { return problem_[0] != '\0' ? problem_ : nullptr; }

private:
    struct Interface {
        int link_type;
        std::uint32_t snap_length;
        std::uint64_t ticks_per_second = 1'000'000;
        std::uint64_t offset_seconds = 0;
    };

    /// False at the end of the file, and after a problem.
    bool read_block() noexcept;
    bool read_exactly(void* into, std::size_t count) noexcept;
    bool begin_section() noexcept;
    bool add_interface() noexcept;
    bool take_frame(std::uint32_t type) noexcept;
    /// In the section's byte order.
    std::uint64_t number(std::span<const std::uint8_t> bytes) const noexcept;
    std::uint64_t field(std::size_t offset, std::size_t bytes) const noexcept {
        return number(body_.subspan(offset, bytes));
    }
    /// Returns false.
    [[gnu::format(printf, 2, 3)]] bool fail(const char* pattern, ...) noexcept;

    File file_;
    bool big_endian_ = false;
    std::vector<Interface> interfaces_;
    std::vector<std::uint8_t> buffer_;
    std::span<const std::uint8_t> body_;  // of the present block, as far as the buffer holds it
    std::optional<Frame> frame_;
    char problem_[160] = "";
};

}  // namespace millrace::capture_file
