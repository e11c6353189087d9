// All that a port needs of the process around it. An Eal gives that, and so does DPDK, under the plug-in.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <thread>

#include <millrace/memory.hpp>

#pragma GCC visibility push(default)
namespace millrace {

class Environment {
public:
    /// Zeroed memory, from `socket` if that has enough. `alignment` is a power of two.
    virtual Memory allocate_near(std::size_t bytes, std::size_t alignment, int socket) = 0;
    /// The same for memory that packets will show, which another kind of device may have to reach.
    virtual Memory allocate_for_packets(std::size_t bytes, std::size_t alignment, int socket) {
        return allocate_near(bytes, alignment, socket);
    }
    /// Starts a thread that keeps off the lcores' CPUs where it can, and receives no signals.
    virtual std::jthread start_control_thread(const std::string& name, std::function<void(std::stop_token)> body) = 0;

protected:
    ~Environment() = default;
};

}  // namespace millrace
#pragma GCC visibility pop
