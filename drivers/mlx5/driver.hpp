#pragma once

#include <millrace/detail/driver.hpp>

namespace millrace::mlx5 {

bool matches(const PciDevice& device);
/// For a device that matches.
std::unique_ptr<detail::Adapter> probe(Environment& environment, const PciDevice& device, const DeviceRequest& request);

}  // namespace millrace::mlx5
