// The settings that we share with the kernel. They outlive the process, so those that we change are put back.
#pragma once

#include <set>

#include "context.hpp"
#include "netdev.hpp"

namespace millrace::mlx5 {

/// Where this network namespace has no interface to the port, they can be read from the card but not changed.
class KernelPort {
public:
    KernelPort(const Context& context, const PciDevice& pci);
    KernelPort(const KernelPort&) = delete;
    KernelPort& operator=(const KernelPort&) = delete;
    ~KernelPort();

    const std::string& interface() const noexcept { return interface_; }
    Netdev::MtuRange mtu_range() const;

    /// The card passes no traffic while the interface is down.
    void bring_up();
    MacAddress address() const;
    void set_address(const MacAddress& address);
    unsigned mtu() const;
    void set_mtu(unsigned mtu);
    /// Raises the MTU to `least` if need be, and keeps it from falling below that while the result lives.
    using MtuHold = std::shared_ptr<void>;
    MtuHold hold_mtu(unsigned least);
    PauseSettings pause() const;
    void set_pause(const PauseSettings& settings);
    Link link() const;
    std::vector<NamedCounter> statistics() const;

    /// A virtual function gets only the frames that its host's switch passes on, whatever its own rules say.
    void ask_host_for(const ReceiveFilter& filter);
    void stop_asking_host() noexcept { memberships_ = {}; }

private:
    template <typename T>
    struct Change {
        T found;
        T made;
    };

    void end_hold(unsigned least) noexcept;
    const Netdev& netdev(const char* subject) const;
    template <typename T, typename Argument>
    void change(std::optional<Change<T>>& record, T (Netdev::*get)() const, void (Netdev::*set)(Argument) const,
                const T& wanted, const char* subject);
    template <typename T, typename Argument>
    void restore(const std::optional<Change<T>>& record, T (Netdev::*get)() const,
                 void (Netdev::*set)(Argument) const) noexcept;

    const Context& context_;
    PciDevice pci_;
    std::string interface_;
    std::optional<Netdev> netdev_;
    std::optional<Change<bool>> up_;
    std::optional<Change<MacAddress>> address_;
    std::optional<Change<unsigned>> mtu_;
    std::multiset<unsigned> mtu_holds_;
    std::optional<Change<unsigned>> raised_for_holds_;
    std::optional<Change<PauseSettings>> pause_;
    detail::FileDescriptor memberships_;
    bool trust_explained_ = false;
};

}  // namespace millrace::mlx5
