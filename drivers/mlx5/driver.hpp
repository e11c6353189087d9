#pragma once

#include <millrace/detail/driver.hpp>

namespace millrace::mlx5 {

extern const Driver driver;

}  // namespace millrace::mlx5
