// The settings that we share with the kernel. They outlive the process, so those that we change are put back.
// But the link stays up and a raised MTU stays: another program on the port may have come to rely on them.
#pragma once

#include <set>

#include "capabilities.hpp"
#include "netdev.hpp"

namespace millrace::mlx5 {

/// Where this network namespace has no interface to the port, they can be read from the card but not changed.
class KernelPort {
public:
    KernelPort(const Context& context, const Capabilities& capabilities, const PciDevice& pci);
    KernelPort(const KernelPort&) = delete;
    KernelPort& operator=(const KernelPort&) = delete;
    ~KernelPort();

    const std::string& interface() const noexcept { return interface_; }
    Netdev::MtuRange mtu_range() const;
    /// As in Netdev; -1 and false without an interface.
    int changes_fd() const noexcept { return netdev_ ? netdev_->changes_fd() : -1; }
    bool take_changes() const noexcept { return netdev_ && netdev_->take_changes(); }

    /// The card passes no traffic while the interface is down.
    void bring_up();
    MacAddress address() const;
    void set_address(const MacAddress& address);
    unsigned mtu() const;
    void set_mtu(unsigned mtu);
    /// Raises the MTU to `least` if need be, and keeps set_mtu() from taking it below that while the result lives.
    using MtuHold = std::shared_ptr<void>;
    MtuHold hold_mtu(unsigned least);
    PauseSettings pause() const;
    void set_pause(const PauseSettings& settings);
    Link link() const;
    std::vector<NamedCounter> statistics() const;

    /// A virtual function gets only the frames that its host's switch passes on, whatever its own rules say.
    void ask_host_for(const ReceiveFilter& filter);
    /// A physical function gets what the switch cannot place, so it misses a group that a virtual one has joined.
    void ask_switch_for(const ReceiveFilter& filter);
    void stop_asking() noexcept;

private:
    template <typename T>
    struct Change {
        T found;
        T made;
    };

    const Netdev& netdev(const char* subject) const;
    MacAddress address_from_card() const;
    void listen_to(const ReceiveFilter& filter);
    template <typename T, typename Argument>
    void change(std::optional<Change<T>>& record, T (Netdev::*get)() const, void (Netdev::*set)(Argument) const,
                const T& wanted, const char* subject);
    template <typename T, typename Argument>
    void restore(const std::optional<Change<T>>& record, T (Netdev::*get)() const,
                 void (Netdev::*set)(Argument) const) noexcept;

    const Context& context_;
    const Capabilities& capabilities_;
    PciDevice pci_;
    std::string interface_;
    std::optional<Netdev> netdev_;
    std::optional<Change<MacAddress>> address_;
    std::optional<Change<unsigned>> mtu_;
    std::multiset<unsigned> mtu_holds_;
    std::optional<Change<PauseSettings>> pause_;
    detail::FileDescriptor memberships_;
    std::size_t groups_joined_ = 0;
    bool trust_explained_ = false;
    bool lists_explained_ = false;
};

}  // namespace millrace::mlx5
