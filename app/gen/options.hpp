#pragma once

#include "frames.hpp"
#include "rate.hpp"

namespace millrace::gen {

enum class Command : std::uint8_t { send, replay, stream, measure };
inline constexpr std::string_view command_names[] = {"send", "replay", "stream", "measure"};

/// What measure puts at the start of each payload.
inline constexpr unsigned signature_bytes = 12;

struct Options {
    static Options parse(std::span<const std::string> words);
    static std::string help_text();

    bool help = false;
    Command command = Command::send;
    std::string file, json, svg;
    unsigned port = 0;
    std::optional<unsigned> receive_port;

    std::optional<Rate> rate;
    std::uint64_t count = UINT64_MAX;
    std::optional<double> seconds;
    /// Those that send goes round, or that measure tries one by one.
    std::vector<unsigned> sizes;
    /// As far as the command line says.
    Addresses addresses;
    bool has_source = false, has_source_port = false, has_destination = false;

    double speed = 1;
    /// 0 for ever.
    std::uint64_t loops = 1;
    unsigned payload_bytes = 0, sequence_bytes = 0;
    /// The share of frames that a device may lose.
    double loss = 0;
};

}  // namespace millrace::gen
