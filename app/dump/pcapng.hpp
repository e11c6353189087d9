// Writes packets as pcapng, with an interface for each port.
#pragma once

#include <map>

#include "options.hpp"
#include "rings.hpp"

namespace millrace::dump {

class PcapngWriter {
public:
    /// `ports` are the names of those known so far.
    PcapngWriter(const Options& options, const std::map<unsigned, std::string>& ports);

    /// `epoch` is what turns a record's time into nanoseconds since 1970.
    void write(std::span<const Captured> packets, std::int64_t epoch);
    void finish() { files_.finish(); }

private:
    std::uint32_t interface_of(unsigned port, const std::string& device = {});
    void flush();

    app::Series files_;
    const std::uint32_t snap_length_;
    std::map<unsigned, std::uint32_t> interfaces_;
    std::vector<std::byte> blocks_;
};

}  // namespace millrace::dump
