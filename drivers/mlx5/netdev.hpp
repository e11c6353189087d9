// The kernel's interface to the same port. MTU, address, link, pause and the port's counters can be had only there.
#pragma once

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/error.hpp>
#include <millrace/port.hpp>

struct ifreq;

namespace millrace::mlx5 {

class Netdev {
public:
    struct MtuRange {
        unsigned least;
        unsigned most;
    };

    explicit Netdev(const std::string& name);

    /// Readable when an interface of this namespace has changed.
    int changes_fd() const noexcept { return changes_.get(); }
    /// Whether this one has, since the last call.
    bool take_changes() const noexcept;

    void bring_up() const;
    MacAddress address() const;
    void set_address(const MacAddress& address) const;
    unsigned mtu() const;
    void set_mtu(unsigned mtu) const;
    /// Nothing on a kernel that does not tell.
    std::optional<MtuRange> mtu_range() const;
    PauseSettings pause() const;
    void set_pause(const PauseSettings& settings) const;
    Link link() const;
    /// Under the kernel's names. Empty if it has none.
    std::vector<NamedCounter> statistics() const;

    /// The multicast groups that anyone has joined.
    std::size_t group_count() const;
    /// Has the kernel ask for the filter's addresses and modes, until the result is closed or the process dies.
    detail::FileDescriptor listen_to(const ReceiveFilter& filter) const;

private:
    int control(unsigned long request, ifreq& data) const noexcept;
    void control(unsigned long request, ifreq& data, const char* operation) const;
    int ethtool(void* data) const noexcept;
    Error failure(int error, const char* operation) const;

    std::string first_name_;
    unsigned index_;
    detail::FileDescriptor socket_;
    detail::FileDescriptor changes_;
};

}  // namespace millrace::mlx5
