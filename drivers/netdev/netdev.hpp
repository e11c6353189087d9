// One of the kernel's Ethernet interfaces, followed through a change of name.
#pragma once

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/error.hpp>
#include <millrace/port.hpp>

struct ifreq;

namespace millrace {

/// Its settings outlive the process, so destruction puts back the address, the pause settings and a lowered MTU, unless
/// they were changed again since. The link stays up and a raised MTU stays: another program may rely on them by then.
class Netdev {
public:
    struct MtuRange {
        unsigned least;
        unsigned most;
    };

    explicit Netdev(const std::string& name);
    Netdev(const Netdev&) = delete;
    Netdev& operator=(const Netdev&) = delete;
    ~Netdev();

    /// As it was at first.
    const std::string& name() const noexcept { return name_; }
    int index() const noexcept { return index_; }
    /// Such as ARPHRD_ETHER.
    unsigned link_type() const;

    // These four may be called from the data path.
    bool deleted() const noexcept;
    bool running() const noexcept;
    /// Returns an errno value.
    int refresh_mtu() const noexcept;
    /// As last read or set.
    unsigned known_mtu() const noexcept { return known_mtu_; }

    void set_up(bool up) const;
    /// Once it is deleted, address() and mtu() give what they last did.
    MacAddress address() const;
    void set_address(const MacAddress& address);
    unsigned mtu() const;
    void set_mtu(unsigned mtu);
    /// Nothing on a kernel that does not tell.
    std::optional<MtuRange> mtu_range() const;
    PauseSettings pause() const;
    void set_pause(const PauseSettings& settings);
    Link link() const;
    /// Under the kernel's names. Empty if it has none.
    std::vector<NamedCounter> statistics() const;

    /// The multicast groups that anyone has joined.
    std::size_t group_count() const;
    /// Has the kernel ask for the filter's addresses and modes, until the result is closed or the process dies.
    detail::FileDescriptor listen_to(const ReceiveFilter& filter) const;

    /// A socket that is readable when an interface of this namespace has changed.
    detail::FileDescriptor watch() const;
    /// Empties that socket, and says whether this one has.
    bool take_changes(int socket) const noexcept;

private:
    template <typename T>
    struct Change {
        T found;
        T made;
    };

    int control(unsigned long request, ifreq& data) const noexcept;
    void control(unsigned long request, ifreq& data, const char* operation) const;
    int ethtool(void* data) const noexcept;
    Error failure(int error, const char* operation) const;

    std::string name_;
    int index_;
    detail::FileDescriptor socket_;
    mutable std::atomic<unsigned> known_mtu_{0};
    mutable std::optional<MacAddress> known_address_;
    std::optional<Change<MacAddress>> address_change_;
    std::optional<Change<unsigned>> mtu_change_;
    std::optional<Change<PauseSettings>> pause_change_;
};

}  // namespace millrace
