#pragma once

#include "engine/object.hpp"

namespace simcard {

template <typename Pattern, typename... Arguments>
void kernel_requires(bool condition, int error, const Pattern& rule, const Arguments&... arguments) {
    if (!condition) throw Refusal{error, format(rule, arguments...)};
}

/// What Linux makes of the firmware's status, where it does not show that to the program.
inline void hide_status(Refusal& refusal) {
    if (refusal.error != EREMOTEIO) return;
    switch (refusal.status) {
        case prm::Status::resource_busy: refusal.error = EBUSY; break;
        case prm::Status::limit_exceeded: refusal.error = ENOMEM; break;
        case prm::Status::no_resources: refusal.error = EAGAIN; break;
        default: refusal.error = EINVAL;
    }
}

}  // namespace simcard
