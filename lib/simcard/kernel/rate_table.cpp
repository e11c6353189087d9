#include "kernel/rate_table.hpp"

namespace simcard {

struct RateTable::Entry : Resource {
    Entry(const CommandChannel& own_channel, unsigned index, const Context& own_context, bool is_dedicated)
        : Resource{Kind::rate_limit}, channel{own_channel}, context{own_context}, dedicated{is_dedicated} {
        number = index;
        set(context);
    }
    ~Entry() override {
        channel.clean_up([this] { set({}); });
    }

    void set(const Context& bytes) const {
        const auto command = new_command<layout::SetRateLimit>(Op::set_pp_rate_limit);
        command.set(layout::SetRateLimit::rate_limit_index, number);
        std::ranges::copy(bytes, command.at(layout::SetRateLimit::context).bytes().begin());
        channel.ask(command);
    }

    const CommandChannel& channel;
    const Context context;
    const bool dedicated;
};

std::shared_ptr<Resource> RateTable::add(const Context& context, bool dedicated) {
    const std::uint32_t rate = load32(context.data());
    kernel_requires(rate != 0 && rate <= model().speed_mbps * 1000, EINVAL, "{} kbit/s is out of range", rate);
    unsigned vacant = 0;
    for (unsigned index = entries_.size() - 1; index != 0; --index) {
        const auto entry = entries_[index].lock();
        if (!entry) vacant = index;
        if (entry && !dedicated && !entry->dedicated && entry->context == context) return entry;
    }
    kernel_requires(vacant != 0, ENOSPC, "the card has no room for another rate");
    const auto entry = std::make_shared<Entry>(channel_, vacant, context, dedicated);
    entries_[vacant] = entry;
    return entry;
}

}  // namespace simcard
