// The simulated kernel's way to a function's firmware, and the owner of what it makes there.
#pragma once

#include "firmware/firmware.hpp"
#include "kernel/pinning.hpp"

namespace simcard {

class CommandChannel;

/// A firmware object.
class Part {
public:
    Part(const CommandChannel& channel, Undoing undoing)
        : kind{undoing.kind}, number{undoing.number}, channel_{&channel}, undo_{std::move(undoing.command)} {}
    Part(Part&&) noexcept = default;
    ~Part();

    /// Throws the firmware's Refusal, and then the object stays.
    void destroy();

    const Kind kind;
    const std::uint32_t number;

private:
    const CommandChannel* channel_;
    std::vector<std::uint8_t> undo_;  // empty once it is gone
};

template <typename Layout = prm::Command>
prm::Buffer<Layout> new_command(Op opcode, std::uint32_t uid = 0, std::size_t extra = 0) {
    prm::Buffer<Layout> command{extra};
    store16(command.bytes().data(), static_cast<unsigned>(opcode));
    command.set(prm::Command::uid, uid);
    return command;
}

class CommandChannel {
public:
    explicit CommandChannel(Function& own_function) : function{own_function} {}

    /// Once the card is removed, it does nothing.
    void run(Bytes in, std::span<std::uint8_t> out) const;
    template <typename Reply = prm::Reply, typename Layout>
    prm::Buffer<Reply> ask(const prm::Buffer<Layout>& command) const {
        prm::Buffer<Reply> reply;
        run(command.bytes(), reply.bytes());
        return reply;
    }
    template <typename Layout>
    Part make(const prm::Buffer<Layout>& command) const {
        return adopt(command.bytes(), ask(command).bytes());
    }
    /// Of a command that has made something.
    Part adopt(Bytes in, Bytes out) const { return {*this, undoing_of(in, out).value()}; }
    /// For a destructor, which has nobody to tell of a refusal but the report.
    void clean_up(const auto& work) const noexcept {
        try {
            work();
        } catch (const Refusal& refusal) {
            note_refusal(function.port, refusal.reason);
        } catch (const std::exception& error) {
            note_refusal(function.port, error.what());
        }
    }

    Function& function;
    bool is_gone = false;
};

inline void CommandChannel::run(Bytes in, std::span<std::uint8_t> out) const {
    if (!is_gone) execute(function, in, out);
}

inline void Part::destroy() {
    std::array<std::uint8_t, prm::Reply::size> reply{};
    if (!undo_.empty()) channel_->run(undo_, reply);
    undo_.clear();
}

inline Part::~Part() {
    channel_->clean_up([this] { destroy(); });
}

}  // namespace simcard
