#pragma once

#include <optional>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/ethernet.hpp>

struct ifreq;

namespace millrace::software {

/// One of the kernel's Ethernet interfaces. Destruction puts back the MTU and the address.
class Interface {
public:
    /// `device` is for messages.
    Interface(const std::string& device, const std::string& name);
    Interface(const Interface&) = delete;
    Interface& operator=(const Interface&) = delete;
    ~Interface();

    const std::string& name() const noexcept { return name_; }
    int index() const noexcept { return index_; }
    bool running() const noexcept;
    MacAddress address() const;
    void set_address(const MacAddress& address);
    unsigned mtu() const;
    void set_mtu(unsigned mtu);

private:
    void ask(unsigned long command, ifreq& request, const char* what) const;

    std::string label_;
    std::string name_;
    int index_;
    detail::FileDescriptor socket_;
    std::optional<unsigned> first_mtu_;
    std::optional<MacAddress> first_address_;
};

inline constexpr const char* raw_socket_remedy = "run as root, or give the program CAP_NET_RAW";

}  // namespace millrace::software
