// One open ConnectX function: what all of its ports share.
#pragma once

#include <mutex>

#include <millrace/detail/driver.hpp>

#include "discovery/arguments.hpp"
#include "discovery/capabilities.hpp"
#include "host/event_sources.hpp"
#include "queues/shared_rings.hpp"

namespace millrace::mlx5 {

class Adapter final : public detail::Adapter {
public:
    Adapter(Environment& owner, const PciDevice& function, const Model& its_model, const DeviceRequest& request);

    unsigned port_count() const noexcept override { return vports.size(); }
    std::unique_ptr<detail::Device> open_port(unsigned index) override;

    /// The first call pins all packet memory, present and to come. An adapter with only stream rings never makes it.
    const MemoryKeys& keys();
    /// Takes every buffer out of the card's reach, for a port that has stopped. False if other ports may need them.
    bool revoke_keys() noexcept;

    Environment& environment;
    const PciDevice pci;
    const Model& model;
    const Arguments arguments;
    const Context context;  // with the protection domain
    const std::optional<Eswitch> eswitch;
    const Capabilities capabilities;
    /// One for each port. Outside switchdev mode there is only the wire.
    const std::vector<Vport> vports;
    AsyncEvents async_events{context};
    SharedRings shared_rings;

private:
    std::mutex keys_mutex_;
    std::optional<MemoryKeys> keys_;
};

}  // namespace millrace::mlx5
