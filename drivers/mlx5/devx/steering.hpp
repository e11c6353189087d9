// The firmware commands of flow steering, one function each.
#pragma once

#include <optional>

#include "devx/command.hpp"
#include "prm/steering.hpp"

namespace millrace::mlx5::devx {

struct TableShape {
    prm::TableType type;
    unsigned level;
    unsigned log_size;
    bool reformats;
    bool decapsulates;
};

/// What a flow table entry does. The numbers are those of firmware objects.
struct Fte {
    using Number = std::optional<std::uint32_t>;

    unsigned action = 0;  // SetFte's bits, less those that follow from the rest
    std::uint32_t tag = 0;
    Number pushed_tag{}, reformat{}, modify_header{}, counter{};
    Number mirror_tir{}, tir{}, table{}, vport{};
    bool ignores_level = false;
};

/// In a table.
struct Place {
    prm::TableType type;
    std::uint32_t table;
    std::uint32_t index;
};

Object create_flow_table(const Context& context, const TableShape& shape);
Object create_flow_group(const Context& context, Place first, std::uint32_t size, unsigned criteria,
                         std::span<const std::uint8_t> mask);
Object set_flow_table_entry(const Context& context, Place place, const Object& group,
                            std::span<const std::uint8_t> value, const Fte& fte);
/// `modifications` are prm::Modification, one after the other.
Object alloc_modify_header(const Context& context, prm::TableType type, std::span<const std::uint8_t> modifications);
Object alloc_packet_reformat(const Context& context, prm::ReformatType type, std::span<const std::uint8_t> header);
/// One, or a multiple of 128.
Object alloc_flow_counters(const Context& context, unsigned count);
Object add_vxlan_port(const Context& context, std::uint16_t port);

}  // namespace millrace::mlx5::devx
