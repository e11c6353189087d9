#include "adapter.hpp"

#include "port.hpp"

namespace millrace::mlx5 {

Adapter::Adapter(Environment& owner, const PciDevice& function, const Model& its_model, const DeviceRequest& request)
    : environment{owner},
      pci{function},
      model{its_model},
      arguments{request},
      context{pci, arguments.dv_flow_en != 0U},
      capabilities{context, model} {
    if (!context.has_devx() && arguments.dv_flow_en != 0U) {
        driver_log.notice(
            "{0}: DevX is not allowed, so the queues are made through Verbs; to allow it, run: mstconfig -d {0} set "
            "UCTX_EN=1",
            context.name());
    }
}

std::unique_ptr<detail::Device> Adapter::open_port(unsigned /*index*/) { return std::make_unique<Port>(*this); }

const MemoryKeys& Adapter::keys() {
    const std::lock_guard lock{keys_mutex_};
    return keys_ ? *keys_ : keys_.emplace(context);
}

void Adapter::revoke_keys() noexcept {
    const std::lock_guard lock{keys_mutex_};
    keys_.reset();
}

}  // namespace millrace::mlx5
