#include "board/faults.hpp"

#include <algorithm>
#include <mutex>

#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace simcard {

using millrace::Error;
using millrace::format;
using millrace::detail::parse_number;

void Faults::add(std::string_view text, unsigned port_count) {
    const char* const form = "write KIND@N[,every=M][,port=P], as in rx-error@100";
    const auto parts = millrace::detail::split(text, ',');
    const std::size_t at = parts[0].find('@');
    if (at == std::string_view::npos) throw Error{EINVAL, format("fault '{}' does not say when", text), form};
    const std::string_view name = parts[0].substr(0, at);
    const auto* const found = std::find(fault_names.begin(), fault_names.end(), name);
    if (found == fault_names.end()) {
        throw Error{EINVAL, format("unknown fault '{}'", name), millrace::detail::suggest(name, fault_names)};
    }
    Plan plan{.kind = static_cast<Fault>(found - fault_names.begin()),
              .next = parse_number("a fault's N", parts[0].substr(at + 1), 1, INT64_MAX)};
    if (!knows_whose_commands && (plan.kind == Fault::command || plan.kind == Fault::registration)) {
        throw Error{ENOTSUP, "without DevX, the card cannot tell a program's commands from Linux's own",
                    "leave out --linux or --deny devx"};
    }
    millrace::detail::SingleValues given;
    for (const std::string_view part : std::span{parts}.subspan(1)) {
        if (part.starts_with("every=")) {
            plan.every = parse_number("a fault's every", part.substr(6), 1, INT64_MAX);
        } else if (part.starts_with("port=")) {
            plan.port = static_cast<int>(parse_number("a fault's port", part.substr(5), 0, port_count - 1));
        } else {
            throw Error{EINVAL, format("fault '{}' has an unknown setting '{}'", text, part), form};
        }
        given.note(format("a fault's {}", part.substr(0, part.find('='))), part.substr(part.find('=') + 1));
    }
    const std::lock_guard lock{mutex_};
    if (count_ == plans_.size()) {
        throw Error{ENOSPC, format("more than {} faults are waiting", plans_.size()), "repeat one with every=M"};
    }
    plans_[count_++] = plan;
}

void Faults::clear() {
    const std::lock_guard lock{mutex_};
    count_ = 0;
}

bool Faults::count_occasion(Fault kind, unsigned port, bool sending) {
    const std::lock_guard lock{mutex_};
    bool strikes = false;
    for (unsigned i = count_; i-- > 0;) {
        Plan& plan = plans_[i];
        if (plan.kind != kind || (plan.port >= 0 && plan.port != static_cast<int>(port))) continue;
        if (++plan.seen[sending ? 1 : 0] != plan.next) continue;
        strikes = true;
        plan.next += plan.every;
        if (plan.every == 0) plan = plans_[--count_];
    }
    if (strikes) struck_[static_cast<unsigned>(kind)].add();
    return strikes;
}

}  // namespace simcard
