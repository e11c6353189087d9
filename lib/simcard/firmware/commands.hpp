// The handlers of firmware commands. Each fills in the reply, or throws a Refusal.
#pragma once

#include "firmware/firmware.hpp"

namespace simcard {

struct Command {
    Function& function;
    Bytes in;
    std::span<std::uint8_t> out;

    std::uint32_t uid() const { return load16(&in[2]); }
    std::uint32_t op_mod() const { return load16(&in[6]); }
    Owner owner() const { return {function, uid()}; }

    template <typename Layout>
    prm::ConstView<Layout> input(std::size_t extra = 0) const {
        firmware_requires(in.size() >= Layout::size + extra, prm::Status::bad_input_length,
                          "the command has {} bytes and needs {}", in.size(), Layout::size + extra);
        return prm::ConstView<Layout>{in};
    }
    template <typename Layout>
    prm::View<Layout> output(std::size_t size = Layout::size) const {
        firmware_requires(out.size() >= size, prm::Status::bad_output_length,
                          "the reply has room for {} bytes and needs {}", out.size(), size);
        return prm::View<Layout>{out};
    }
    template <typename T>
    std::shared_ptr<T> find(std::uint32_t number) const {
        return std::static_pointer_cast<T>(function.find(T::object_kind, uid(), number).shared_from_this());
    }
    std::shared_ptr<Receiver> find_receiver(std::uint32_t number) const {
        return std::dynamic_pointer_cast<Receiver>(function.find(Kind::rq, uid(), number).shared_from_this());
    }
    /// Its bulk, and its place in that.
    std::pair<std::shared_ptr<FlowCounters>, unsigned> find_counter(std::uint32_t id) const;
    /// The object of an ObjectCommand.
    template <typename T>
    T& named() const {
        return *find<T>(input<prm::ObjectCommand>().get(prm::ObjectCommand::number));
    }
    /// The function that a VportCommand is about.
    Function& addressed() const;
    /// Refuses all but the kernel of a physical function.
    void require_manager() const;
    /// A list of pages that starts at this byte of the command, and takes the rest of it.
    PageList pages(std::size_t start, unsigned log_page_size) const;
};

using Made = std::shared_ptr<Object>;

// create.cpp
Made create_eq(const Command& command);
Made create_cq(const Command& command);
Made create_rq(const Command& command);
Made create_rmp(const Command& command);
Made create_sq(const Command& command);
Made create_qp(const Command& command);
Made create_tis(const Command& command);
Made create_rqt(const Command& command);
Made create_tir(const Command& command);
Made create_uctx(const Command& command);
void set_hash(Tir& tir, prm::ConstView<prm::TirContext> context);
void set_lro(Tir& tir, prm::ConstView<prm::TirContext> context);
void set_queues(Rqt& table, const Command& command);

// memory_keys.cpp
Made create_umem(const Command& command);
Made create_mkey(const Command& command);
void query_special_contexts(const Command& command);

// modify_query.cpp
void modify_rq(const Command& command);
void modify_sq(const Command& command);
void modify_qp(const Command& command);
void modify_tis(const Command& command);
void modify_tir(const Command& command);
void modify_rqt(const Command& command);
void set_rate_limit(const Command& command);
void query_rq(const Command& command);
void query_sq(const Command& command);
void query_cq(const Command& command);
void query_tis(const Command& command);
void query_tir(const Command& command);
void query_rqt(const Command& command);
void query_queue_counter(const Command& command);

// steering.cpp
Made create_flow_table(const Command& command);
void modify_flow_table(const Command& command);
void set_flow_table_root(const Command& command);
Made create_flow_group(const Command& command);
void set_flow_table_entry(const Command& command);
void delete_flow_table_entry(const Command& command);

// flow_actions.cpp
Made create_flow_counter(const Command& command);
void query_flow_counter(const Command& command);
Made create_packet_reformat(const Command& command);
Made create_modify_header(const Command& command);
void add_vxlan_port(const Command& command);
void delete_vxlan_port(const Command& command);

// capabilities.cpp
void query_capabilities(const Command& command);
void query_adapter(const Command& command);
void query_issi(const Command& command);

// vport.cpp
void query_nic_vport(const Command& command);
void modify_nic_vport(const Command& command);
void modify_esw_vport(const Command& command);
void query_vport_state(const Command& command);
void modify_vport_state(const Command& command);
void query_vport_counters(const Command& command);
void reset_function(const Command& command);
void set_lag(const Command& command);
void query_lag(const Command& command);

// registers.cpp
void access_register(const Command& command);

}  // namespace simcard
