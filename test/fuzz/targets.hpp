// Each target takes any bytes, throws if a promise is broken, and returns whether the product accepted them.
// None lets its input name a file, a socket or a device.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <millrace/error.hpp>

namespace millrace {
class Eal;
}

namespace fuzz {

bool eal_options(std::string_view input);
bool devargs(std::string_view input);
bool core_lists(std::string_view input);
bool commands(std::string_view input);
bool telemetry(std::string_view input);
bool packet_type(std::string_view input);
bool modes(std::string_view input);

struct Target {
    std::string_view name;
    bool (*run)(std::string_view input);
};

inline constexpr Target targets[] = {
    {"eal_options", eal_options}, {"devargs", devargs},         {"core_lists", core_lists}, {"commands", commands},
    {"telemetry", telemetry},     {"packet_type", packet_type}, {"modes", modes},
};

/// The one that the targets share. It has a single made-up port, and little memory.
millrace::Eal& eal();

/// The seeds and past failures in inputs/NAME.txt. Each is a line: "hex " and its bytes, or text with \n and \xNN.
std::vector<std::string> read_inputs(std::string_view name);

inline void require(bool kept, const char* promise, std::string_view detail = {}) {
    if (!kept) throw std::logic_error{millrace::format("broken promise: {} {}", promise, detail)};
}

/// False if `action` refuses, which it may do only by an Error with a cause and a cure.
bool accepts(const auto& action) {
    try {
        action();
        return true;
    } catch (const millrace::Error& error) {
        require(error.code() && !error.cause().empty() && !error.remedy().empty(),
                "a refusal has a cause and a cure:", error.what());
        return false;
    }
}

}  // namespace fuzz
