// The fields and flags that applications add to packets.
#include <algorithm>
#include <bit>

#include "packets.hpp"
#include "runtime.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

struct Dynamic {
    struct Field {
        rte_mbuf_dynfield description;
        int offset;
    };

    std::mutex mutex;
    std::map<std::string, Field> fields;
    std::map<std::string, int> flags;
    int next_flag = std::countr_zero(tx_flag::at_time) + 1;
};

template <typename Description>
std::string checked_name(const Description* description) {
    const std::size_t length = strnlen(required(description, "the description").name, RTE_MBUF_DYN_NAMESIZE);
    if (length == RTE_MBUF_DYN_NAMESIZE) throw Error{ENAMETOOLONG, "the name of a dynamic field or flag has no end"};
    if (description->flags != 0) throw Error{EINVAL, format("'{}' has flags", description->name), "leave them 0"};
    return description->name;
}

int place_field(const Dynamic& dynamic, const std::string& name, const rte_mbuf_dynfield& field) {
    if (name == RTE_MBUF_DYNFIELD_TIMESTAMP_NAME && field.size == sizeof(Mbuf::timestamp))
        return offsetof(Mbuf, timestamp);
    for (std::size_t offset = RTE_ALIGN_CEIL(offsetof(rte_mbuf, dynfield1), field.align);
         offset + field.size <= sizeof(rte_mbuf); offset += field.align) {
        const auto overlaps = [&](const auto& named) {
            const std::size_t start = named.second.offset;
            return start < offset + field.size && offset < start + named.second.description.size;
        };
        if (std::ranges::none_of(dynamic.fields, overlaps)) return static_cast<int>(offset);
    }
    throw Error{ENOENT, format("the packet header has no room for '{}'", name), "use the pool's private area"};
}

int not_found() {
    rte_errno = ENOENT;
    return -1;
}

}  // namespace

int rte_mbuf_dynfield_register(const rte_mbuf_dynfield* field) {
    return or_minus_one([&] {
        const std::string name = checked_name(field);
        if (field->size >= sizeof(rte_mbuf) || !std::has_single_bit(field->align)) {
            throw Error{EINVAL, format("'{}' cannot have {} bytes aligned to {}", name, field->size, field->align)};
        }
        auto& dynamic = lasting<Dynamic>();
        const std::lock_guard lock{dynamic.mutex};
        if (!dynamic.fields.contains(name)) dynamic.fields.insert({name, {*field, place_field(dynamic, name, *field)}});
        const auto& [known, offset] = dynamic.fields.at(name);
        if (known.size == field->size && known.align == field->align) return offset;
        throw Error{EEXIST, format("'{}' is registered with another size or alignment", name), "choose another name"};
    });
}

int rte_mbuf_dynfield_lookup(const char* name, rte_mbuf_dynfield* field) {
    auto& dynamic = lasting<Dynamic>();
    const std::lock_guard lock{dynamic.mutex};
    const auto found = dynamic.fields.find(name);
    if (found == dynamic.fields.end()) return not_found();
    if (field != nullptr) *field = found->second.description;
    return found->second.offset;
}

int rte_mbuf_dynflag_register(const rte_mbuf_dynflag* flag) {
    return or_minus_one([&] {
        const std::string name = checked_name(flag);
        auto& dynamic = lasting<Dynamic>();
        const std::lock_guard lock{dynamic.mutex};
        if (dynamic.flags.contains(name)) return dynamic.flags[name];
        if (name == RTE_MBUF_DYNFLAG_RX_TIMESTAMP_NAME)
            return dynamic.flags[name] = std::countr_zero(rx_flag::timestamp);
        if (name == RTE_MBUF_DYNFLAG_TX_TIMESTAMP_NAME) return dynamic.flags[name] = std::countr_zero(tx_flag::at_time);
        if (dynamic.next_flag == std::countr_zero(tx_flag::mask)) {
            throw Error{ENOENT, format("ol_flags has no bit left for '{}'", name), "use a dynamic field"};
        }
        return dynamic.flags[name] = dynamic.next_flag++;
    });
}

int rte_mbuf_dynflag_lookup(const char* name, rte_mbuf_dynflag* flag) {
    auto& dynamic = lasting<Dynamic>();
    const std::lock_guard lock{dynamic.mutex};
    const auto found = dynamic.flags.find(name);
    if (found == dynamic.flags.end()) return not_found();
    if (flag != nullptr) {
        *flag = {};
        rte_strlcpy(flag->name, name, sizeof flag->name);
    }
    return found->second;
}

static int register_timestamp(const rte_mbuf_dynflag& valid, int* offset, uint64_t* flag) {
    static constexpr rte_mbuf_dynfield field{RTE_MBUF_DYNFIELD_TIMESTAMP_NAME, sizeof(rte_mbuf_timestamp_t),
                                             alignof(rte_mbuf_timestamp_t)};
    const int place = rte_mbuf_dynfield_register(&field);
    const int bit = rte_mbuf_dynflag_register(&valid);
    if (place < 0 || bit < 0) return -1;
    if (offset != nullptr) *offset = place;
    if (flag != nullptr) *flag = RTE_BIT64(bit);
    return 0;
}

int rte_mbuf_dyn_rx_timestamp_register(int* offset, uint64_t* flag) {
    return register_timestamp({RTE_MBUF_DYNFLAG_RX_TIMESTAMP_NAME}, offset, flag);
}

int rte_mbuf_dyn_tx_timestamp_register(int* offset, uint64_t* flag) {
    return register_timestamp({RTE_MBUF_DYNFLAG_TX_TIMESTAMP_NAME}, offset, flag);
}
