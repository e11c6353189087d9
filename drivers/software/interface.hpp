#pragma once

#include <atomic>
#include <optional>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/ethernet.hpp>

struct ifreq;

namespace millrace::software {

/// One of the kernel's Ethernet interfaces, followed through a change of name. Destruction puts back the address and a
/// lowered MTU, unless they were changed again since. A raised MTU stays, since other programs may have come to need
/// it.
class Interface {
public:
    /// `device` is for messages.
    Interface(const std::string& device, const std::string& name);
    Interface(const Interface&) = delete;
    Interface& operator=(const Interface&) = delete;
    ~Interface();

    const std::string& name() const noexcept { return name_; }
    int index() const noexcept { return index_; }
    bool deleted() const noexcept;
    bool running() const noexcept;
    /// Once it is deleted, address() and mtu() give what they last did.
    MacAddress address();
    void set_address(const MacAddress& address);
    unsigned mtu() noexcept;
    /// What mtu() last gave, with no call to the kernel.
    unsigned known_mtu() const noexcept { return known_mtu_; }
    void set_mtu(unsigned mtu);

private:
    template <typename Value>
    struct Change {
        Value before, after;
    };

    /// False, with errno set, on failure.
    bool ask(unsigned long command, ifreq& request) const noexcept;
    void demand(unsigned long command, ifreq& request, const char* what) const;

    std::string label_;
    std::string name_;
    int index_;
    detail::FileDescriptor socket_;
    std::atomic<unsigned> known_mtu_{0};
    MacAddress known_address_{};
    std::optional<Change<unsigned>> mtu_change_;
    std::optional<Change<MacAddress>> address_change_;
};

inline constexpr const char* raw_socket_remedy = "run as root, or give the program CAP_NET_RAW";

}  // namespace millrace::software
