// What a program's handle stands for.
#pragma once

#include <algorithm>
#include <list>

#include "kernel/channel.hpp"
#include "kernel/event_file.hpp"

namespace simcard {

struct Resource {
    explicit Resource(Kind own_kind) : kind{own_kind} {}
    Resource(const Resource&) = delete;
    Resource& operator=(const Resource&) = delete;
    virtual ~Resource() {
        while (!parts.empty()) parts.pop_back();
    }

    std::string name() const { return format("{} {:#x}", name_of(kind), number); }
    /// The first part gives the resource its number.
    std::uint32_t add(Part part) {
        if (parts.empty()) number = part.number;
        return parts.emplace_back(std::move(part)).number;
    }
    /// The number of its part of that kind, or 0.
    std::uint32_t part(Kind wanted) const {
        const auto found = std::ranges::find(parts, wanted, &Part::kind);
        return found != parts.end() ? found->number : 0;
    }

    const Kind kind;
    std::uint32_t number = 0;
    /// Of flow counters.
    unsigned bulk_size = 0;
    /// Those that the kernel itself keeps in use. Of all others, the firmware is the judge.
    std::vector<std::shared_ptr<Resource>> uses;
    std::shared_ptr<DeviceWindow> window;
    std::list<Pinned> memory;
    std::list<Part> parts;
};

}  // namespace simcard
