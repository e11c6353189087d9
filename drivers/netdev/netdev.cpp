#include "netdev.hpp"

#include <net/if.h>

#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <cstring>
#include <fstream>
#include <memory>

#include <millrace/log.hpp>

namespace millrace {

namespace {

// An ethtool request with room for the array that ends it.
template <typename Header>
class Request {
public:
    Request(std::uint32_t command, std::size_t array_bytes) : words_((sizeof(Header) + array_bytes) / 8 + 1) {
        get()->cmd = command;
    }
    Header* get() noexcept { return reinterpret_cast<Header*>(words_.data()); }
    Header* operator->() noexcept { return get(); }

private:
    std::vector<std::uint64_t> words_;
};

int note_mtu_limit(const nlattr* attribute, void* into) {
    auto& range = *static_cast<Netdev::MtuRange*>(into);
    if (mnl_attr_get_type(attribute) == IFLA_MIN_MTU) range.least = mnl_attr_get_u32(attribute);
    if (mnl_attr_get_type(attribute) == IFLA_MAX_MTU) range.most = mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

}  // namespace

Netdev::Netdev(const std::string& name)
    : name_{name}, index_(if_nametoindex(name.c_str())), socket_{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)} {
    if (!socket_ || (index_ == 0 && errno != ENODEV)) throw failure(errno, "opening a socket for");
}

Netdev::~Netdev() {
    const auto put_back = [this](const auto& change, auto get, auto set) {
        try {
            if (change && (this->*get)() == change->made) (this->*set)(decltype(change->found){change->found});
        } catch (const std::exception& error) {
            if (deleted()) return;
            log::Component{"pmd.net.netdev", "netdev"}.warning(
                "the interface keeps a setting of ours until it is next changed: {}", error.what());
        }
    };
    put_back(pause_change_, &Netdev::pause, &Netdev::set_pause);
    if (mtu_change_ && mtu_change_->made < mtu_change_->found) put_back(mtu_change_, &Netdev::mtu, &Netdev::set_mtu);
    put_back(address_change_, &Netdev::address, &Netdev::set_address);
}

detail::FileDescriptor Netdev::watch() const {
    detail::FileDescriptor changes{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)};
    const sockaddr_nl links{.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    if (!changes || bind(changes.get(), reinterpret_cast<const sockaddr*>(&links), sizeof links) != 0)
        throw failure(errno, "listening for changes to");
    return changes;
}

// Each notice is a datagram of its own, of which the start is enough. ENOBUFS says that some were lost.
bool Netdev::take_changes(int socket) const noexcept {
    struct {
        nlmsghdr header;
        ifinfomsg link;
    } notice{};
    bool changed = false;
    while (recv(socket, &notice, sizeof notice, 0) >= 0) changed |= notice.link.ifi_index == index_;
    return changed || errno == ENOBUFS;
}

Error Netdev::failure(int error, const char* operation) const {
    const char* remedy = "see dmesg for the kernel's reason";
    if (error == EPERM) remedy = "that needs CAP_NET_ADMIN: run as root, or set it beforehand with ip link or ethtool";
    if (error == EMFILE) remedy = "raise the limit with ulimit -n";
    if (error == EOPNOTSUPP) remedy = "a virtual function leaves that to its host";
    return Error::from_errno(error, format("{} {}", operation, name_), remedy);
}

// By index, since an interface can be renamed and its old name given to another.
int Netdev::control(unsigned long request, ifreq& data) const noexcept {
    ifreq naming{};
    naming.ifr_ifindex = index_;
    if (ioctl(socket_.get(), SIOCGIFNAME, &naming) != 0) return errno;
    std::memcpy(data.ifr_name, naming.ifr_name, IFNAMSIZ);
    return ioctl(socket_.get(), request, &data) == 0 ? 0 : errno;
}

void Netdev::control(unsigned long request, ifreq& data, const char* operation) const {
    if (const int error = control(request, data)) throw failure(error, operation);
}

int Netdev::ethtool(void* data) const noexcept {
    ifreq request{};
    request.ifr_data = static_cast<char*>(data);
    return control(SIOCETHTOOL, request);
}

unsigned Netdev::link_type() const {
    ifreq data{};
    control(SIOCGIFHWADDR, data, "reading the type of");
    return data.ifr_hwaddr.sa_family;
}

bool Netdev::deleted() const noexcept {
    ifreq data{};
    return control(SIOCGIFFLAGS, data) == ENODEV;
}

bool Netdev::running() const noexcept {
    ifreq data{};
    return control(SIOCGIFFLAGS, data) == 0 && (data.ifr_flags & IFF_RUNNING) != 0;
}

void Netdev::set_up(bool up) const {
    ifreq data{};
    control(SIOCGIFFLAGS, data, "reading the state of");
    if (((data.ifr_flags & IFF_UP) != 0) == up) return;  // and so needs no privilege
    data.ifr_flags ^= IFF_UP;
    const int error = control(SIOCSIFFLAGS, data);
    const char* const wanted = up ? "up" : "down";
    if (error == EPERM) {
        throw Error{error,
                    format("{} is {}, and bringing it {} needs CAP_NET_ADMIN", name_, up ? "down" : "up", wanted),
                    format("as root, run: ip link set {} {}", name_, wanted)};
    }
    if (error != 0) throw failure(error, up ? "bringing up" : "bringing down");
}

MacAddress Netdev::address() const {
    ifreq data{};
    const int error = control(SIOCGIFHWADDR, data);
    if (error == 0) std::memcpy(&known_address_.emplace(), data.ifr_hwaddr.sa_data, sizeof(MacAddress));
    if (error != 0 && (error != ENODEV || !known_address_)) throw failure(error, "reading the address of");
    return *known_address_;
}

// Here and below, a setting that is right already needs no privilege.
void Netdev::set_address(const MacAddress& address) {
    const MacAddress found = this->address();
    if (found == address) return;
    ifreq data{};
    data.ifr_hwaddr.sa_family = ARPHRD_ETHER;
    std::memcpy(data.ifr_hwaddr.sa_data, address.bytes.data(), sizeof address);
    control(SIOCSIFHWADDR, data, "setting the address of");
    address_change_ = {address_change_ ? address_change_->found : found, address};
}

int Netdev::refresh_mtu() const noexcept {
    ifreq data{};
    const int error = control(SIOCGIFMTU, data);
    if (error == 0) known_mtu_ = data.ifr_mtu;
    return error;
}

unsigned Netdev::mtu() const {
    const int error = refresh_mtu();
    if (error != 0 && (error != ENODEV || known_mtu_ == 0)) throw failure(error, "reading the MTU of");
    return known_mtu_;
}

void Netdev::set_mtu(unsigned mtu) {
    const unsigned found = this->mtu();
    if (found == mtu) return;
    ifreq data{};
    data.ifr_mtu = static_cast<int>(mtu);
    control(SIOCSIFMTU, data, "setting the MTU of");
    known_mtu_ = mtu;
    if (refresh_mtu() == 0 && known_mtu_ != mtu) throw failure(ERANGE, "setting the MTU of");
    mtu_change_ = {mtu_change_ ? mtu_change_->found : found, mtu};
}

std::optional<Netdev::MtuRange> Netdev::mtu_range() const {
    const std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> netlink{mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC),
                                                                    mnl_socket_close};
    std::vector<std::uint64_t> buffer(4096);
    nlmsghdr* const message = mnl_nlmsg_put_header(buffer.data());
    message->nlmsg_type = RTM_GETLINK;
    message->nlmsg_flags = NLM_F_REQUEST;
    static_cast<ifinfomsg*>(mnl_nlmsg_put_extra_header(message, sizeof(ifinfomsg)))->ifi_index = index_;
    if (!netlink || mnl_socket_sendto(netlink.get(), message, message->nlmsg_len) < 0 ||
        mnl_socket_recvfrom(netlink.get(), buffer.data(), buffer.size() * sizeof buffer[0]) < 0 ||
        message->nlmsg_type != RTM_NEWLINK) {
        return std::nullopt;
    }
    MtuRange range{};
    mnl_attr_parse(message, sizeof(ifinfomsg), note_mtu_limit, &range);
    if (range.most == 0) return std::nullopt;
    return range;
}

PauseSettings Netdev::pause() const {
    ethtool_pauseparam data{.cmd = ETHTOOL_GPAUSEPARAM};
    if (const int error = ethtool(&data)) throw failure(error, "reading the pause settings of");
    return {data.rx_pause != 0, data.tx_pause != 0, data.autoneg != 0};
}

void Netdev::set_pause(const PauseSettings& settings) {
    const PauseSettings found = pause();
    if (found == settings) return;
    ethtool_pauseparam data{ETHTOOL_SPAUSEPARAM, settings.autonegotiate, settings.receive, settings.send};
    const int error = ethtool(&data);
    if (error == EINVAL && settings.autonegotiate) {
        throw Error{error, format("{} cannot negotiate pause frames", name_), "turn autonegotiate off"};
    }
    if (error != 0) throw failure(error, "changing the pause settings of");
    pause_change_ = {pause_change_ ? pause_change_->found : found, settings};
}

Link Netdev::link() const {
    ifreq data{};
    control(SIOCGIFFLAGS, data, "reading the state of");
    // The carrier is asked for directly where possible: IFF_RUNNING follows it up to a second late.
    ethtool_value carrier{.cmd = ETHTOOL_GLINK};
    const bool up = ethtool(&carrier) == 0 ? carrier.data != 0 : (data.ifr_flags & IFF_RUNNING) != 0;

    // The first call only tells the size of the three mode masks, negated.
    Request<ethtool_link_settings> settings{ETHTOOL_GLINKSETTINGS, 3 * INT8_MAX * sizeof(std::uint32_t)};
    if (!up || ethtool(settings.get()) != 0) return {up};
    settings->cmd = ETHTOOL_GLINKSETTINGS;
    settings->link_mode_masks_nwords = static_cast<std::int8_t>(-settings->link_mode_masks_nwords);
    if (ethtool(settings.get()) != 0) return {up};
    return {up, settings->speed == static_cast<std::uint32_t>(SPEED_UNKNOWN) ? 0 : settings->speed,
            settings->duplex == DUPLEX_FULL, settings->autoneg == AUTONEG_ENABLE};
}

std::vector<NamedCounter> Netdev::statistics() const {
    ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
    if (ethtool(&driver) != 0) return {};
    // The kernel writes as many as there are by then, and more channels bring more.
    const std::size_t room = 2 * driver.n_stats + 4096;
    Request<ethtool_gstrings> names{ETHTOOL_GSTRINGS, room * ETH_GSTRING_LEN};
    Request<ethtool_stats> values{ETHTOOL_GSTATS, room * sizeof(std::uint64_t)};
    names->string_set = ETH_SS_STATS;
    names->len = values->n_stats = driver.n_stats;
    if (ethtool(names.get()) != 0 || ethtool(values.get()) != 0 || names->len != values->n_stats) return {};
    std::vector<NamedCounter> counters;
    for (std::size_t i = 0; i < names->len; ++i) {
        const auto* const name = reinterpret_cast<const char*>(names->data) + i * ETH_GSTRING_LEN;
        counters.push_back({{name, strnlen(name, ETH_GSTRING_LEN)}, values->data[i]});
    }
    return counters;
}

// Each line is a group, and starts with its interface's index.
std::size_t Netdev::group_count() const {
    std::ifstream groups{"/proc/thread-self/net/dev_mcast"};
    std::size_t count = 0;
    for (std::string line; std::getline(groups, line);) count += line.starts_with(format("{} ", index_)) ? 1 : 0;
    return count;
}

detail::FileDescriptor Netdev::listen_to(const ReceiveFilter& filter) const {
    detail::FileDescriptor holder{socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)};  // of protocol 0, so it gets nothing
    const auto join = [&](unsigned short kind, const MacAddress* address) {
        packet_mreq membership{index_, kind};
        if (address != nullptr) {
            membership.mr_alen = sizeof *address;
            std::memcpy(membership.mr_address, address->bytes.data(), sizeof *address);
        }
        if (!holder ||
            setsockopt(holder.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &membership, sizeof membership) != 0) {
            throw failure(errno, "changing the receive mode of");
        }
    };
    if (filter.promiscuous) join(PACKET_MR_PROMISC, nullptr);
    if (filter.all_multicast) join(PACKET_MR_ALLMULTI, nullptr);
    for (const MacAddress& address : filter.addresses) {
        join(address.is_multicast() ? PACKET_MR_MULTICAST : PACKET_MR_UNICAST, &address);
    }
    return holder;
}

}  // namespace millrace
