// Naming each driver here, rather than having it register itself, keeps it from vanishing in a static link.
#include <millrace/millrace.hpp>

#include "mlx5/driver.hpp"
#include "software/drivers.hpp"

namespace millrace {

std::span<const Driver* const> builtin_drivers() noexcept {
    static constexpr Driver mlx5_driver{"mlx5_pci", mlx5::matches,
                                        [](Eal& eal, const PciDevice& device, const DeviceRequest& request) {
                                            return mlx5::probe(eal, device, request);
                                        }};
    static constexpr const Driver* drivers[] = {&mlx5_driver, &software::af_packet_driver, &software::null_driver,
                                                &software::pcap_driver, &software::ring_driver};
    return drivers;
}

}  // namespace millrace
