#pragma once

#include <millrace/detail/driver.hpp>

namespace millrace::software {

extern const Driver af_packet_driver;
extern const Driver null_driver;
extern const Driver pcap_driver;
extern const Driver ring_driver;

}  // namespace millrace::software
