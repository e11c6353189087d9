// In switchdev mode the switch turns back all that the physical function sends, unless a rule leads it out. So each
// send queue gets one, to the vport that its port stands for, as the kernel's own queues do.
#pragma once

#include "devx/steering.hpp"
#include "discovery/capabilities.hpp"
#include "flow/flow_entries.hpp"

namespace millrace::mlx5 {

class SendToVport {
public:
    /// Outside switchdev mode it does nothing.
    SendToVport(const Context& context, const SteeringAbilities& card, const Vport& vport);

    /// That queue's frames go to the vport, until the result goes.
    std::shared_ptr<void> route(std::uint32_t send_queue);

private:
    const Eswitch* const eswitch_;
    /// An entry in the kernel's table cannot name a vport, so it leads to this table, whose one entry does.
    std::optional<devx::Object> table_, group_, entry_;
    FlowEntries gates_;
};

}  // namespace millrace::mlx5
