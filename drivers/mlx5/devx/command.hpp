// Firmware commands, through the kernel's DevX entry points. Each opcode is allowed at just one of them.
#pragma once

#include "discovery/context.hpp"
#include "prm/commands.hpp"

namespace millrace::mlx5::devx {

template <typename Layout>
prm::Buffer<Layout> command(prm::Opcode opcode, std::size_t list_bytes = 0) {
    prm::Buffer<Layout> buffer{list_bytes};
    buffer.set(prm::Command::opcode, opcode);
    return buffer;
}

/// One firmware object. The kernel builds the command that destroys it.
class Object {
public:
    /// `kind` is for messages: "a send queue".
    Object(const Context& context, const char* kind, std::span<const std::uint8_t> create);

    std::uint32_t number() const noexcept { return number_; }
    mlx5dv_devx_obj* get() const noexcept { return handle_.get(); }

    void modify(std::span<const std::uint8_t> command) const;

    template <typename Reply>
    prm::Buffer<Reply> query(std::span<const std::uint8_t> command, std::size_t list_bytes = 0) const {
        prm::Buffer<Reply> reply{list_bytes};
        query(command, reply.bytes());
        return reply;
    }

    /// A modify or query command must name its object again.
    template <typename Layout>
    prm::Buffer<Layout> command_on(prm::Opcode opcode, std::size_t list_bytes = 0) const {
        auto buffer = command<Layout>(opcode, list_bytes);
        buffer.set(prm::ObjectCommand::number, number_);
        return buffer;
    }

private:
    void query(std::span<const std::uint8_t> command, std::span<std::uint8_t> reply) const;

    const Context* context_;
    const char* kind_;
    Handle<mlx5dv_devx_obj, mlx5dv_devx_obj_destroy> handle_;
    std::uint32_t number_;
};

/// For a command that concerns no object.
void ask(const Context& context, const char* subject, std::span<const std::uint8_t> command,
         std::span<std::uint8_t> reply);

template <typename Page>
prm::Buffer<prm::QueriedCaps<Page>> query_caps(const Context& context) {
    constexpr unsigned current_values = 1;
    const auto query = command<prm::Command>(prm::Opcode::query_hca_cap);
    query.set(prm::Command::op_mod, Page::type << 1 | current_values);
    prm::Buffer<prm::QueriedCaps<Page>> reply;
    ask(context, "the capabilities", query.bytes(), reply.bytes());
    return reply;
}

prm::Buffer<prm::QueriedNicVport> query_vport(const Context& context);

}  // namespace millrace::mlx5::devx
