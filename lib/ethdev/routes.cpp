#include "routes.hpp"

#include <fstream>
#include <set>
#include <sstream>

#include <millrace/detail/text.hpp>

namespace millrace {

namespace {

constexpr unsigned deepest_stack = 8;  // the kernel's limit on nested interfaces

void add_default_routes(std::set<std::string>& interfaces, const char* table, unsigned name_column,
                        unsigned prefix_column) {
    std::ifstream file{table};
    for (std::string line; std::getline(file, line);) {
        std::istringstream row{line};
        std::vector<std::string> columns;
        for (std::string column; row >> column;) columns.push_back(column);
        if (columns.size() <= std::max(name_column, prefix_column)) continue;
        if (columns[prefix_column].find_first_not_of('0') == std::string::npos) interfaces.insert(columns[name_column]);
    }
}

std::optional<std::string> find_routed(const std::set<std::string>& routed, const std::string& parent,
                                       std::string_view prefix, unsigned depth) {
    for (const std::string& entry : detail::list_folder(parent)) {
        if (!entry.starts_with(prefix) || depth == deepest_stack) continue;
        std::string interface = entry.substr(prefix.size());
        if (routed.contains(interface)) return interface;
        if (auto above = find_routed(routed, parent + "/" += entry, "upper_", depth + 1)) return above;
    }
    return std::nullopt;
}

}  // namespace

std::optional<std::string> default_route_through(const PciDevice& device) {
    std::set<std::string> routed;
    add_default_routes(routed, "/proc/net/route", 0, 7);
    add_default_routes(routed, "/proc/net/ipv6_route", 9, 1);
    return find_routed(routed, device.path + "/net", "", 0);
}

}  // namespace millrace
