// The kernel gives out the entries of a function's packet pacing table. Those who ask for the same share one.
#pragma once

#include "kernel/resource.hpp"

namespace simcard {

class RateTable {
public:
    using Context = std::array<std::uint8_t, prm::RateLimitContext::size>;

    explicit RateTable(const CommandChannel& channel) : channel_{channel} {}
    /// Its number is its index.
    std::shared_ptr<Resource> add(const Context& context, bool dedicated);

private:
    struct Entry;

    const CommandChannel& channel_;
    std::array<std::weak_ptr<Entry>, limits::rates> entries_;
};

}  // namespace simcard
