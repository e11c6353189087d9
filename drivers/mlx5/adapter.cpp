#include "adapter.hpp"

#include "port.hpp"

namespace millrace::mlx5 {

static std::vector<Vport> own_vport(const PciDevice& pci) { return {Vport{.interface = find_interface(pci)}}; }

Adapter::Adapter(Environment& owner, const PciDevice& function, const Model& its_model, const DeviceRequest& request)
    : environment{owner},
      pci{function},
      model{its_model},
      arguments{request},
      context{pci, arguments.dv_flow_en != 0U},
      eswitch{Eswitch::of(context, pci)},
      capabilities{context, model, eswitch ? &*eswitch : nullptr},
      vports{eswitch ? eswitch->choose(arguments.representor) : own_vport(pci)} {
    if (!eswitch && !arguments.representor.empty()) {
        throw Error{ENOTSUP, format("{} has no representors, as it is not in switchdev mode", context.name()),
                    format("run: devlink dev eswitch set pci/{} mode switchdev", context.name())};
    }
    if (eswitch && capabilities.is_bond) {
        throw Error{ENOTSUP, format("{} is in both switchdev mode and a bond, which is not supported", context.name()),
                    "use one of its virtual functions"};
    }
    const auto require = [&](bool asked, bool offered, const char* argument, const char* cards) {
        if (asked && !offered) {
            throw Error{ENOTSUP, format("{} does not support {}", context.name(), argument),
                        format("leave it out, or use DevX on {}", cards)};
        }
    };
    const bool waits_on_time = has(capabilities.tx_offloads, TxOffload::send_on_timestamp);
    require(arguments.tx_pp != 0U, waits_on_time, "tx_pp", "a ConnectX-7 or later, which can wait on time");
    require(arguments.tx_skew != 0, waits_on_time, "tx_skew", "a ConnectX-7 or later, which can wait on time");
    require(arguments.tx_burst_bound != 0U, capabilities.bounds_bursts, "tx_burst_bound", "a ConnectX-5 or later");
    require(arguments.tx_typical_pkt_sz != 0U, capabilities.knows_typical_size, "tx_typical_pkt_sz",
            "a ConnectX-5 or later");
    if (!context.has_devx() && arguments.dv_flow_en != 0U) {
        driver_log.notice(
            "{0}: DevX is not allowed, so the queues are made through Verbs; to allow it, run: mstconfig -d {0} set "
            "UCTX_EN=1",
            context.name());
    }
}

std::unique_ptr<detail::Device> Adapter::open_port(unsigned index) {
    return std::make_unique<Port>(*this, vports.at(index));
}

const MemoryKeys& Adapter::keys() {
    const std::lock_guard lock{keys_mutex_};
    return keys_ ? *keys_ : keys_.emplace(context);
}

bool Adapter::revoke_keys() noexcept {
    if (port_count() > 1) return false;
    const std::lock_guard lock{keys_mutex_};
    keys_.reset();
    return true;
}

}  // namespace millrace::mlx5
