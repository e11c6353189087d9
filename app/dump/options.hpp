#pragma once

#include <millrace/detail/dump.hpp>

#include "common/series.hpp"
#include "common/telemetry_client.hpp"

namespace millrace::dump {

struct Options {
    static Options parse(std::span<const std::string> words);
    static std::string help_text();

    bool help = false, lists_ports = false;
    app::Target target;
    telemetry::DumpRequest request;
    std::string filter;
    std::uint64_t count = UINT64_MAX;
    /// Empty for a line of text for each packet.
    std::string file;
    app::Rotation rotation;
};

}  // namespace millrace::dump
