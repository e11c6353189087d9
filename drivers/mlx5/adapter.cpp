#include "adapter.hpp"

#include "port.hpp"

namespace millrace::mlx5 {

Adapter::Adapter(Environment& owner, const PciDevice& function, const Model& its_model, const DeviceRequest& request)
    : environment{owner},
      pci{function},
      model{its_model},
      arguments{request},
      context{pci, arguments.dv_flow_en != 0U},
      eswitch{Eswitch::of(context, pci)},
      capabilities{context, model, eswitch ? &*eswitch : nullptr},
      vports{eswitch ? eswitch->choose(arguments.representor) : std::vector{Vport{.interface = find_interface(pci)}}} {
    if (!eswitch && !arguments.representor.empty()) {
        throw Error{ENOTSUP, format("{} has no representors, as it is not in switchdev mode", context.name()),
                    format("run: devlink dev eswitch set pci/{} mode switchdev", context.name())};
    }
    if (eswitch && capabilities.is_bond) {
        throw Error{ENOTSUP, format("{} is in both switchdev mode and a bond, which is not supported", context.name()),
                    "use one of its virtual functions"};
    }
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
