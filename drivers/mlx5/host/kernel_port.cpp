#include "host/kernel_port.hpp"

#include <net/if.h>

#include <algorithm>

#include <millrace/detail/text.hpp>

#include "devx/command.hpp"

namespace millrace::mlx5 {

namespace {

constexpr unsigned standard_mtu = 1500;
// Of every card so far, for a kernel that does not tell.
constexpr Netdev::MtuRange usual_mtu_range{68, 9978};
// The card's own MTU counts the frame check sequence too.
constexpr unsigned card_mtu_overhead = frame_overhead + 4;
constexpr std::size_t usual_address_list = 128;

void require_room(const Context& context, const char* kind, std::size_t wanted, std::size_t taken, std::size_t most) {
    const std::size_t room = most - std::min(taken, most);
    if (wanted <= room) return;
    throw Error{ENOSPC,
                format("{}: the card's switch takes {} {} addresses, and the kernel's interface has {} of them",
                       context.name(), most, kind, taken),
                format("give {} at most, or list none and use promiscuous mode", room)};
}

}  // namespace

KernelPort::KernelPort(const Context& context, const Capabilities& capabilities, const PciDevice& pci,
                       const Vport& vport)
    : context_{context},
      capabilities_{capabilities},
      pci_{pci},
      rdma_port_{vport.rdma_port},
      interface_{vport.interface} {
    if (const auto bond = HardwareBond::of(pci); bond && if_nametoindex(bond->interface.c_str()) != 0) {
        interface_ = bond->interface;
        for (const PciDevice& member : bond->members)
            members_.push_back(std::make_unique<Netdev>(find_interface(member)));
    }
    if (!interface_.empty()) netdev_ = std::make_unique<Netdev>(interface_);
    if (netdev_) changes_ = netdev_->watch();
}

Netdev& KernelPort::netdev(const char* subject) const {
    if (netdev_) return *netdev_;
    throw Error{
        ENODEV,
        format("{} has no kernel interface in this network namespace, which {} needs", context_.name(), subject),
        "move the interface here with: ip link set INTERFACE netns PID"};
}

void KernelPort::bring_up() {
    if (netdev_) netdev_->set_up(true);
}

// The kernel lists its interface's address first. A virtual function has a permanent one only if its host gave it one.
MacAddress KernelPort::address_from_card() const {
    using Nic = prm::NicVportContext;
    const auto reply = devx::query_vport(context_);
    const auto vport = reply.at(prm::QueriedNicVport::context);
    const bool listed = vport.get(Nic::allowed_list_size) != 0;
    MacAddress address{};
    std::ranges::copy(vport.at(listed ? Nic::first_listed_address : Nic::permanent_address), address.bytes.begin());
    if (address != MacAddress{}) return address;
    throw Error{EADDRNOTAVAIL, format("{} has no MAC address", context_.name()),
                "on the host, run: ip link set PF_INTERFACE vf N mac ADDRESS"};
}

MacAddress KernelPort::address() const {
    if (netdev_) return netdev_->address();
    if (context_.has_devx()) return address_from_card();
    for (const std::string& name : detail::list_folder(pci_.path + "/net")) {
        if (const auto text = detail::read_line(format("{}/net/{}/address", pci_.path, name)))
            return MacAddress::parse(*text);
    }
    return netdev("reading its address without DevX").address();
}

void KernelPort::set_address(const MacAddress& address) {
    if (address != this->address()) netdev("setting its address").set_address(address);
}

unsigned KernelPort::mtu() const {
    if (netdev_) return netdev_->mtu();
    if (!context_.has_devx()) return standard_mtu;
    const unsigned own = devx::query_vport(context_).at(prm::QueriedNicVport::context).get(prm::NicVportContext::mtu);
    return own > card_mtu_overhead ? own - card_mtu_overhead : standard_mtu;
}

void KernelPort::set_mtu(unsigned mtu) {
    if (!mtu_holds_.empty() && mtu < *mtu_holds_.rbegin()) {
        throw Error{EBUSY, format("{}: an MTU of {} is too small for an open stream ring", context_.name(), mtu),
                    format("give {} or more, or close the ring", *mtu_holds_.rbegin())};
    }
    if (mtu != this->mtu()) netdev("setting its MTU").set_mtu(mtu);
}

KernelPort::MtuHold KernelPort::hold_mtu(unsigned least) {
    mtu_holds_.insert(least);
    MtuHold hold{nullptr, [this, least](void*) { mtu_holds_.erase(mtu_holds_.find(least)); }};
    if (mtu() < least) set_mtu(least);
    return hold;
}

Netdev::MtuRange KernelPort::mtu_range() const {
    return netdev_ ? (is_bond() ? members_[0] : netdev_)->mtu_range().value_or(usual_mtu_range) : usual_mtu_range;
}

PauseSettings KernelPort::pause() const {
    return (is_bond() ? *members_[0] : netdev("reading its pause settings")).pause();
}

void KernelPort::set_pause(const PauseSettings& settings) {
    if (!is_bond()) netdev("changing its pause settings").set_pause(settings);
    for (const auto& member : members_) member->set_pause(settings);
}

Link KernelPort::link() const {
    if (netdev_) return netdev_->link();
    ibv_port_attr port{};
    context_.require_zero(ibv_query_port(context_.get(), rdma_port_, &port), "querying the link");
    return {port.state == IBV_PORT_ACTIVE};
}

KernelPort::Statistics KernelPort::statistics() const {
    Statistics all;
    if (netdev_ && !is_bond()) all.push_back(netdev_->statistics());
    for (const auto& member : members_) all.push_back(member->statistics());
    return std::ranges::any_of(all, &std::vector<NamedCounter>::empty) ? Statistics{} : all;
}

// The kernel cuts a list that is too long, and says so only in its log. It heads them with its address and broadcast.
void KernelPort::listen_to(const ReceiveFilter& filter) {
    if (!netdev_) return;
    const std::size_t groups = std::ranges::count_if(filter.addresses, &MacAddress::is_multicast);
    const std::size_t unicast = filter.addresses.size() - groups;
    if (const auto& lists = capabilities_.address_lists) {
        const std::size_t others_groups = std::max(netdev_->group_count(), groups_joined_) - groups_joined_;
        require_room(context_, "unicast", unicast, 1, lists->unicast);
        require_room(context_, "multicast", groups, 1 + others_groups, lists->multicast);
    } else if (std::max(unicast, groups) >= usual_address_list && !std::exchange(lists_explained_, true)) {
        driver_log.warning(
            "{}: the card's switch may take fewer than these {} addresses; dmesg says if any are dropped",
            context_.name(), filter.addresses.size());
    }
    memberships_ = netdev_->listen_to(filter);
    groups_joined_ = groups;
}

void KernelPort::stop_asking() noexcept {
    memberships_ = {};
    groups_joined_ = 0;
}

void KernelPort::ask_switch_for(const ReceiveFilter& filter) {
    const bool all_multicast = filter.promiscuous || filter.all_multicast;
    if (!has_virtual_functions(pci_) || capabilities_.steering.eswitch != nullptr ||
        (!all_multicast && filter.addresses.empty()))
        return stop_asking();
    try {
        listen_to({.all_multicast = all_multicast, .addresses = filter.addresses});
    } catch (const Error& error) {
        if (error.code().value() != ENOSPC) throw;
        // From the wire, frames for a unicast address that is not listed come here all the same.
        listen_to({.all_multicast = true});
        if (!std::exchange(lists_explained_, true))
            driver_log.warning("{}; so its virtual functions cannot reach its further unicast ones", error.cause());
    }
}

void KernelPort::ask_host_for(const ReceiveFilter& filter) {
    const bool whole_modes = filter.promiscuous || filter.all_multicast;
    if (!whole_modes && filter.addresses.empty()) return stop_asking();
    listen_to(filter);
    // From inside a virtual function there is no telling whether it is trusted.
    if ((whole_modes || !netdev_) && !std::exchange(trust_explained_, true)) {
        driver_log.notice(
            "{} is a virtual function: it gets frames for other addresses only {}if the host trusts it; on the host, "
            "run: {}",
            context_.name(), netdev_ ? "" : "if its interface asks for them, and ", trust_command(pci_));
    }
}

}  // namespace millrace::mlx5
