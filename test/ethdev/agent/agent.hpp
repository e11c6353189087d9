// A program that does with ports what its standard input says, through the public interface only.
// A request is a line "operation key=value ..."; the answer is a line of JSON. test/support/port_rig.py speaks it.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include <millrace/millrace.hpp>

namespace agent {

using namespace millrace;

class Request {
public:
    explicit Request(const std::string& line);

    bool has(const std::string& key) const { return values_.contains(key); }
    std::string text(const std::string& key) const { return has(key) ? values_.at(key) : ""; }
    std::uint64_t number(const std::string& key, std::uint64_t otherwise = 0) const;
    std::optional<unsigned> optional(const std::string& key) const;
    std::vector<std::string> list(const std::string& key) const;
    std::vector<std::uint16_t> numbers(const std::string& key) const;
    std::vector<std::uint8_t> bytes(const std::string& key) const;
    Direction direction() const { return text("direction") == "tx" ? Direction::tx : Direction::rx; }

    std::string operation;
    std::string rest;  // of the line, as it came

private:
    std::map<std::string, std::string> values_;
};

struct Json {
    Json() = default;
    Json(std::integral auto value) : text{std::to_string(value)} {}
    Json(const std::string& value);
    Json(const char* value) : Json{std::string{value}} {}
    static Json array(const std::vector<Json>& elements);
    static Json object(const std::vector<std::pair<std::string, Json>>& members);
    static Json hex(std::span<const std::uint8_t> bytes);

    std::string text = "null";
};

/// Members go in reverse: packets, then ports, then the memory that both use.
struct State {
    State(int argc, char** argv) : eal{argc, argv} {}
    Port& port(const Request& request) { return ports.at(request.number("port")); }

    Eal eal;
    Devices devices{eal, builtin_drivers()};
    std::optional<Devices> devices_again;  // as if another program had them open
    PacketPool send_pool{eal, {.packets = 2048, .name = "send pool"}};
    std::optional<PacketPool> receive_pool;
    std::vector<std::byte> own_memory = std::vector<std::byte>(1 << 20);
    std::size_t own_memory_used = 0;
    std::optional<DmaMemory> registration;
    unsigned own_memory_returns = 0;
    ExternalBuffer own_memory_users{[](void*, void* count) { ++*static_cast<unsigned*>(count); }, &own_memory_returns};
    std::mutex events_mutex;
    std::map<unsigned, std::vector<Json>> events;
    std::map<unsigned, Port> ports;
    std::vector<Mbuf*> staged;  // for the next send
    std::vector<Packet> held;
};

using Operations = std::map<std::string, Json (*)(State&, const Request&)>;
Operations control_operations();
Operations traffic_operations();

}  // namespace agent
