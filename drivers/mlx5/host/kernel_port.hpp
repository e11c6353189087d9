// The settings that we share with the kernel. MTU, address, link, pause and the port's counters belong to its
// interface. A hardware bond has its own interface for the first three, and its members' for the rest.
#pragma once

#include <set>

#include "discovery/capabilities.hpp"
#include "netdev/netdev.hpp"

namespace millrace::mlx5 {

/// Where this network namespace has no interface to the port, they can be read from the card but not changed.
class KernelPort {
public:
    KernelPort(const Context& context, const Capabilities& capabilities, const PciDevice& pci, const Vport& vport);

    const std::string& interface() const noexcept { return interface_; }
    bool is_bond() const noexcept { return !members_.empty(); }
    Netdev::MtuRange mtu_range() const;
    /// As Netdev::watch() and take_changes(); -1 and false without an interface.
    int changes_fd() const noexcept { return changes_.get(); }
    bool take_changes() const noexcept { return netdev_ && netdev_->take_changes(changes_fd()); }

    /// The card passes no traffic while the interface is down.
    void bring_up();
    void set_link(bool up) { netdev("setting its link").set_up(up); }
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
    /// For each cable, under the kernel's names. Empty unless all can be read.
    using Statistics = std::vector<std::vector<NamedCounter>>;
    Statistics statistics() const;

    /// A virtual function gets only the frames that its host's switch passes on, whatever its own rules say.
    void ask_host_for(const ReceiveFilter& filter);
    /// A physical function gets what the switch cannot place, so it misses a group that a virtual one has joined.
    void ask_switch_for(const ReceiveFilter& filter);
    void stop_asking() noexcept;

private:
    Netdev& netdev(const char* subject) const;
    MacAddress address_from_card() const;
    void listen_to(const ReceiveFilter& filter);

    const Context& context_;
    const Capabilities& capabilities_;
    PciDevice pci_;
    unsigned rdma_port_;
    std::string interface_;
    std::unique_ptr<Netdev> netdev_;
    std::vector<std::unique_ptr<Netdev>> members_;
    detail::FileDescriptor changes_;
    std::multiset<unsigned> mtu_holds_;
    detail::FileDescriptor memberships_;
    std::size_t groups_joined_ = 0;
    bool trust_explained_ = false;
    bool lists_explained_ = false;
};

}  // namespace millrace::mlx5
