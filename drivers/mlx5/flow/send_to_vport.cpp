#include "flow/send_to_vport.hpp"

#include "flow/flow_table.hpp"
#include "flow/pattern.hpp"
#include "flow/placement.hpp"

namespace millrace::mlx5 {

SendToVport::SendToVport(const Context& context, const SteeringAbilities& card, const Vport& vport)
    : eswitch_{card.eswitch}, gates_{context, prm::TableType::fdb, {}} {
    if (eswitch_ == nullptr) return;
    table_ = devx::create_flow_table(context, {prm::TableType::fdb, FlowTable::level_for(0, card.transfer)});
    const devx::Place first{prm::TableType::fdb, table_->number(), 0};
    group_ = devx::create_flow_group(context, first, 1, 0, {});
    entry_ = devx::set_flow_table_entry(context, first, *group_, {}, {.vport = vport.number});
}

// Behind all transfer rules, so that those can match what a program sends.
std::shared_ptr<void> SendToVport::route(std::uint32_t send_queue) {
    if (!table_) return nullptr;
    Match match = from_vport(*eswitch_, eswitch_->manager);
    match.require(prm::MatchParameters::misc, prm::MatchMisc::source_sqn, send_queue);
    return std::make_shared<FlowEntries::Claim>(gates_.claim(
        at_priority(match, filter_priority), this, {{.type = MLX5DV_FLOW_ACTION_DEST_DEVX, .obj = table_->get()}}));
}

}  // namespace millrace::mlx5
