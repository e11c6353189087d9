#include "devx/command.hpp"

namespace millrace::mlx5::devx {

namespace {

const char* name_of(prm::Status status) {
    switch (status) {
        case prm::Status::ok: return "none given";
        case prm::Status::internal_error: return "internal error";
        case prm::Status::bad_opcode: return "bad operation";
        case prm::Status::bad_parameter: return "bad parameter";
        case prm::Status::bad_system_state: return "bad system state";
        case prm::Status::bad_resource: return "bad resource";
        case prm::Status::resource_busy: return "resource busy";
        case prm::Status::limit_exceeded: return "limit exceeded";
        case prm::Status::bad_resource_state: return "bad resource state";
        case prm::Status::bad_index: return "bad index";
        case prm::Status::no_resources: return "no resources";
        case prm::Status::bad_input_length: return "bad input length";
        case prm::Status::bad_output_length: return "bad output length";
    }
    return "unknown";
}

// The right to send raw packets is fixed when the context opens, but missed only when the first of these is made.
bool needs_raw_rights(prm::Opcode opcode) {
    using enum prm::Opcode;
    return opcode == create_tis || opcode == create_sq || opcode == create_rq || opcode == create_tir;
}

bool has_wide_number(prm::Opcode opcode) {
    using enum prm::Opcode;
    return opcode == alloc_flow_counter || opcode == alloc_packet_reformat_context ||
           opcode == alloc_modify_header_context;
}

Error refusal(const Context& context, int error, const std::string& operation, std::span<const std::uint8_t> command,
              std::span<const std::uint8_t> reply_bytes) {
    if (error != EREMOTEIO) return context.failure(error, operation);
    const prm::ConstView<prm::Reply> reply{reply_bytes};
    const prm::Status status = reply.get(prm::Reply::status);
    std::string remedy = "see dmesg, and try newer firmware";
    if (status == prm::Status::limit_exceeded || status == prm::Status::no_resources) {
        remedy = "the card has run out of these: use fewer queues or rules";
    } else if (needs_raw_rights(prm::ConstView<prm::Command>{command}.get(prm::Command::opcode))) {
        remedy = in_user_namespace() ? raw_rights_remedy()
                                     : format("{}; if the process has that, {}", raw_rights_remedy(), remedy);
    }
    return {error,
            format("{}: {}: the firmware refused with status {:#x} ({}), syndrome {:#x}", context.name(), operation,
                   status, name_of(status), reply.get(prm::Reply::syndrome)),
            remedy};
}

}  // namespace

Object::Object(const Context& context, const char* kind, std::span<const std::uint8_t> create)
    : context_{&context}, kind_{kind} {
    const prm::Buffer<prm::Created> reply;
    handle_.reset(mlx5dv_devx_obj_create(context.get(), create.data(), create.size(), reply.bytes().data(),
                                         reply.bytes().size()));
    if (const int error = errno; !handle_)
        throw refusal(context, error, format("creating {}", kind), create, reply.bytes());
    const bool wide = has_wide_number(prm::ConstView<prm::Command>{create}.get(prm::Command::opcode));
    number_ = reply.get(wide ? prm::Created::wide_number : prm::Created::number);
}

void Object::modify(std::span<const std::uint8_t> command) const {
    const prm::Buffer<prm::Reply> reply;
    const int error =
        mlx5dv_devx_obj_modify(get(), command.data(), command.size(), reply.bytes().data(), reply.bytes().size());
    if (error != 0) throw refusal(*context_, error, format("changing {}", kind_), command, reply.bytes());
}

void Object::query(std::span<const std::uint8_t> command, std::span<std::uint8_t> reply) const {
    const int error = mlx5dv_devx_obj_query(get(), command.data(), command.size(), reply.data(), reply.size());
    if (error != 0) throw refusal(*context_, error, format("querying {}", kind_), command, reply);
}

void ask(const Context& context, const char* subject, std::span<const std::uint8_t> command,
         std::span<std::uint8_t> reply) {
    const int error =
        mlx5dv_devx_general_cmd(context.get(), command.data(), command.size(), reply.data(), reply.size());
    if (error != 0) throw refusal(context, error, format("querying {}", subject), command, reply);
}

prm::Buffer<prm::QueriedNicVport> query_vport(const Context& context) {
    constexpr std::size_t one_listed_address = 8;
    prm::Buffer<prm::QueriedNicVport> reply{one_listed_address};
    ask(context, "the port", command<prm::Command>(prm::Opcode::query_nic_vport_context).bytes(), reply.bytes());
    return reply;
}

}  // namespace millrace::mlx5::devx
