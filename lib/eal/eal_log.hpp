#pragma once

#include <millrace/log.hpp>

namespace millrace::detail {

inline constexpr log::Component eal_log{"lib.eal", "EAL"};

}  // namespace millrace::detail
