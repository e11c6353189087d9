#include "discovery/eswitch.hpp"

#include <dlfcn.h>
#include <net/if.h>
#include <regex.h>

#include <algorithm>
#include <set>

#include <millrace/detail/text.hpp>

namespace millrace::mlx5 {

namespace {

// On a BlueField the switch belongs to the Arm cores' function, and vport 0 is the host's.
constexpr std::uint16_t embedded_cpu_vport = 0xfffe, first_bluefield_id = 0xa2d2;
constexpr unsigned last_virtual_function = 0x7ffe;

/// What each bracket of an extended regular expression has matched, from 1.
std::optional<std::array<std::string, 6>> parts_of(const std::string& text, const char* expression) {
    regex_t compiled;
    std::array<regmatch_t, 6> places{};
    if (regcomp(&compiled, expression, REG_EXTENDED) != 0) throw std::bad_alloc{};
    const bool matches = regexec(&compiled, text.c_str(), places.size(), places.data(), 0) == 0;
    regfree(&compiled);
    if (!matches) return std::nullopt;
    std::array<std::string, 6> parts;
    std::ranges::transform(places, parts.begin(), [&](const regmatch_t& place) {
        return place.rm_so < 0 ? "" : text.substr(place.rm_so, place.rm_eo - place.rm_so);
    });
    return parts;
}

// From a phys_port_name, such as p0, pf0vf1 or c1pf0.
std::optional<std::uint16_t> vport_called(const std::string& function) {
    if (parts_of(function, "^p[0-9]+$")) return SwitchPort::uplink;
    const auto parts = parts_of(function, "^(c[0-9]+)?pf[0-9]+(vf([0-9]{1,4}))?$");
    if (!parts) return std::nullopt;
    return (*parts)[3].empty() ? 0 : std::stoul((*parts)[3]) + 1;
}

// The call came with rdma-core 35. Looking it up lets the program start on an older one.
int query_port(const Context& context, unsigned port, mlx5dv_port& answer) {
    const auto query = reinterpret_cast<decltype(&_mlx5dv_query_port)>(dlsym(RTLD_DEFAULT, "_mlx5dv_query_port"));
    if (query != nullptr) return query(context.get(), port, &answer, sizeof answer);
    throw Error{ENOTSUP, format("{} is in switchdev mode, and this rdma-core is too old for that", context.name()),
                "install version 35 or later"};
}

// DPDK's spellings: 1, vf1, [0-3], vf[0,2-3], pf0vf1, c1pf0vf[0-3], [vf0,vf2].
std::set<unsigned> functions_in(const std::string& device, std::string_view text, unsigned own_pf) {
    const auto refuse = [&](int number, const char* cause) {
        return Error{number, format("{}: representor={} {}", device, detail::printable(text), cause),
                     format("name virtual functions, as in vf[0-3] or pf{}vf1", own_pf)};
    };
    const char* const form = R"(^(c[0-9]+)?(pf\[?([0-9]{1,3})]?vf|vf)?([0-9]+(-[0-9]+)?|\[[0-9,-]+])$)";
    constexpr std::size_t longest = 1024;
    if (text.size() > longest) throw refuse(EINVAL, "is too long");
    if (text.find("sf") != std::string_view::npos)
        throw refuse(ENOTSUP, "names sub-functions, whose representors are not supported");
    const bool is_list = text.starts_with('[') && text.ends_with(']');
    std::set<unsigned> functions;
    const auto groups = detail::split_outside_brackets(is_list ? text.substr(1, text.size() - 2) : text, ',');
    if (!groups) throw refuse(EINVAL, "is malformed");
    for (const std::string_view group : *groups) {
        const auto parts = parts_of(std::string{group}, form);
        if (!parts) throw refuse(EINVAL, "is malformed");
        if (!(*parts)[3].empty() && std::stoul((*parts)[3]) != own_pf)
            throw refuse(EINVAL, "names another physical function");
        std::string ranges = (*parts)[4];
        std::erase_if(ranges, [](char letter) { return letter == '[' || letter == ']'; });
        for (const std::string_view range : detail::split(ranges, ',')) {
            const auto ends = detail::split(range, '-');
            const auto first = detail::to_number(ends.front()), last = detail::to_number(ends.back());
            if (ends.size() > 2 || !first || !last || *first > *last || *last > last_virtual_function)
                throw refuse(EINVAL, "has a bad range");
            for (unsigned number = *first; number <= *last; ++number) functions.insert(number);
        }
    }
    return functions;
}

}  // namespace

Eswitch::Eswitch(const PciDevice& pci)
    : name{pci.address.to_string()},
      pci_function{pci.address.function},
      manager(pci.device >= first_bluefield_id ? embedded_cpu_vport : 0) {}

std::optional<Eswitch> Eswitch::of(const Context& context, const PciDevice& pci) {
    ibv_device_attr_ex device{};
    context.require_zero(ibv_query_device_ex(context.get(), nullptr, &device), "querying the device");
    const unsigned ports = std::max<unsigned>(device.phys_port_cnt_ex, device.orig_attr.phys_port_cnt);
    if (ports <= 1) return std::nullopt;
    if (!context.has_devx()) {
        throw Error{ENOTSUP, format("{} is in switchdev mode, which needs DevX", context.name()),
                    "allow DevX, and do not give dv_flow_en=0; or use one of its virtual functions"};
    }
    Eswitch found{pci};
    for (unsigned port = 1; port <= ports; ++port) {
        mlx5dv_port answer{};
        const int error = query_port(context, port, answer);
        if (error == EOPNOTSUPP) continue;  // that of a function which is not enabled
        context.require_zero(error, "asking for the switch's ports");
        const bool marks = (answer.flags & MLX5DV_QUERY_PORT_VPORT_REG_C0) != 0;
        if ((answer.flags & MLX5DV_QUERY_PORT_VPORT) != 0)
            found.vports_.push_back(
                {answer.vport, port, marks ? answer.reg_c0.value : 0, marks ? answer.reg_c0.mask : 0});
    }
    if (found.find(SwitchPort::uplink) == nullptr) {
        throw Error{ENOTSUP,
                    format("{} is in switchdev mode, and the kernel does not name the switch's ports", context.name()),
                    "use Linux 5.13 or later, or one of the card's virtual functions"};
    }
    for (Vport& vport : found.vports_) {
        vport.function = vport.number == SwitchPort::uplink ? format("p{}", found.pci_function)
                                                            : format("pf{}vf{}", found.pci_function, vport.number - 1);
    }
    for (const std::string& interface : detail::list_folder(pci.path + "/net")) {
        const std::string function =
            detail::read_line(format("{}/net/{}/phys_port_name", pci.path, interface)).value_or("");
        const auto vport = std::ranges::find(found.vports_, vport_called(function), &Vport::number);
        if (vport != found.vports_.end() && if_nametoindex(interface.c_str()) != 0) vport->interface = interface;
    }
    return found;
}

std::vector<Vport> Eswitch::choose(std::string_view representors) const {
    std::vector<Vport> chosen{*find(SwitchPort::uplink)};
    if (representors.empty()) return chosen;
    for (const unsigned function : functions_in(name, representors, pci_function)) {
        const Vport* const vport = find(function + 1);
        if (vport == nullptr) {
            throw Error{ENODEV, format("{} has no virtual function {}", name, function),
                        format("write {} or more to /sys/bus/pci/devices/{}/sriov_numvfs", function + 1, name)};
        }
        chosen.push_back(*vport);
    }
    return chosen;
}

}  // namespace millrace::mlx5
