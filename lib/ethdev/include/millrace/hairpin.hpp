// A queue whose frames the card sends on by itself, through the egress rules, while no core touches them.
//
//     Hairpin hairpin{inside, outside};
//     inside.create_flow({{flow::Ipv4{}}, {flow::Add{flow::Field::ttl, -1}, hairpin.queue()}});
#pragma once

#include <millrace/attachment.hpp>

#pragma GCC visibility push(default)
namespace millrace {

struct HairpinConfig {
    /// Of the card's own memory, for frames that wait; a power of two. Beyond it they count in hairpin_out_of_buffer.
    std::size_t buffer_bytes = 65536;
};

/// The rules that name it are in force while the receiving port is started, and the hairpin is up, as it begins.
class Hairpin : public Attachment {
public:
    /// They are one port, or two of one card.
    Hairpin(const Port& from, const Port& to, const HairpinConfig& config = {});

    /// For flow::Rss. Once the hairpin is gone, another may get it.
    std::uint16_t number() const noexcept { return queue().index; }
    void up();
    void down();

private:
    class [[gnu::visibility("hidden")]] SendEnd;
    Hairpin(const Port& from, const HairpinConfig& config, const std::shared_ptr<SendEnd>& sender);
};

}  // namespace millrace
#pragma GCC visibility pop
