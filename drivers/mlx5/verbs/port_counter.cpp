// The kernel's counters for an RDMA port, through netlink.
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>

#include <millrace/detail/file_descriptor.hpp>

#include "verbs/objects.hpp"

namespace millrace::mlx5::verbs {

namespace {

using Attributes = std::vector<const nlattr*>;

int collect(const nlattr* attribute, void* into) {
    static_cast<Attributes*>(into)->push_back(attribute);
    return MNL_CB_OK;
}

Attributes within(const nlattr* nest) {
    Attributes attributes;
    if (nest != nullptr) mnl_attr_parse_nested(nest, collect, &attributes);
    return attributes;
}

const nlattr* find(const Attributes& attributes, unsigned type) {
    const auto found = std::ranges::find(attributes, type, mnl_attr_get_type);
    return found == attributes.end() ? nullptr : *found;
}

bool says(const nlattr* attribute, std::string_view text) {
    return attribute != nullptr && mnl_attr_get_str(attribute) == text;
}

// Visits each answer. Without a device, the command goes to all of them.
void ask(unsigned command, std::optional<std::uint32_t> device, const auto& visit) {
    std::vector<std::uint64_t> buffer(4096);
    nlmsghdr* const request = mnl_nlmsg_put_header(buffer.data());
    request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
    request->nlmsg_flags = NLM_F_REQUEST | (device ? 0 : NLM_F_DUMP);
    if (device) {
        mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device);
        mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, 1);
    }
    const detail::FileDescriptor kernel{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA)};
    if (!kernel || send(kernel.get(), request, request->nlmsg_len, 0) < 0) return;
    // The kernel answers within the call that asks, or that reads the previous part.
    for (int left = 0;
         (left = recv(kernel.get(), buffer.data(), buffer.size() * sizeof buffer[0], MSG_DONTWAIT)) > 0;) {
        for (const nlmsghdr* answer = request; mnl_nlmsg_ok(answer, left); answer = mnl_nlmsg_next(answer, &left)) {
            if (answer->nlmsg_type < NLMSG_MIN_TYPE) return;  // the end, or an error
            Attributes attributes;
            mnl_attr_parse(answer, 0, collect, &attributes);
            visit(attributes);
        }
    }
}

}  // namespace

std::optional<std::uint64_t> read_port_counter(const Context& context, std::string_view name) {
    std::optional<std::uint32_t> device;
    ask(RDMA_NLDEV_CMD_GET, std::nullopt, [&](const Attributes& each) {
        const nlattr* const index = find(each, RDMA_NLDEV_ATTR_DEV_INDEX);
        if (index != nullptr && says(find(each, RDMA_NLDEV_ATTR_DEV_NAME), ibv_get_device_name(context.get()->device)))
            device = mnl_attr_get_u32(index);
    });
    if (!device) return std::nullopt;
    std::optional<std::uint64_t> count;
    ask(RDMA_NLDEV_CMD_STAT_GET, device, [&](const Attributes& port) {
        for (const nlattr* const entry : within(find(port, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS))) {
            const Attributes counter = within(entry);
            const nlattr* const value = find(counter, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE);
            if (value != nullptr && says(find(counter, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME), name))
                count = mnl_attr_get_u64(value);
        }
    });
    return count;
}

}  // namespace millrace::mlx5::verbs
