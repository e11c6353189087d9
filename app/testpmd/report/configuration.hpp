// What ports are, and how they and the forwarding are set up.
#pragma once

#include "testpmd.hpp"

namespace millrace::testpmd {

void print_layout(Testpmd& testpmd, const Layout& layout);
void print_queues(Testpmd& testpmd);

void print_port_summary(const Port& port);
void print_port_info(const Port& port);
void print_queue_info(const Port& port, Direction direction, unsigned queue);

}  // namespace millrace::testpmd
