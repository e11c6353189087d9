// Finding devices, and opening their ports.
#pragma once

#include <millrace/eal.hpp>
#include <millrace/port.hpp>

#pragma GCC visibility push(default)
namespace millrace {

struct Driver;

/// The devices named with -a, in PCI order; without -a, all that a driver knows but those that the host uses.
/// A named device that cannot be used is an error; any other is skipped with a message. One thread at a time uses it.
class Devices {
public:
    static constexpr unsigned max_ports = 64;

    /// It calls telemetry::serve() too.
    Devices(Eal& eal, std::span<const Driver* const> drivers);
    Devices(const Devices&) = delete;
    Devices& operator=(const Devices&) = delete;
    ~Devices();

    /// Ports are numbered from 0 to below this. detach() leaves a gap.
    unsigned count() const noexcept;
    const DeviceInfo& info(unsigned id) const;

    /// One Port at a time for each number. It may outlive this object, but not the Eal.
    Port open(unsigned id);
    /// Opens, configures and starts.
    Port start(unsigned id, const PortConfig& config);

    /// Adds a device as -a or --vdev would have, and returns the numbers of its ports. One that had numbers keeps them
    /// if it can; any other fills the gaps first. Other ports go on forwarding meanwhile.
    std::vector<unsigned> attach_all(const DeviceRequest& wanted, std::span<const Driver* const> drivers);
    /// The same, for the first of those numbers.
    unsigned attach(const DeviceRequest& wanted, std::span<const Driver* const> drivers) {
        return attach_all(wanted, drivers).front();
    }
    /// Forgets a port that is not open, and frees its number.
    void detach(unsigned id);

private:
    struct [[gnu::visibility("hidden")]] Source;
    struct [[gnu::visibility("hidden")]] Entry;

    const Entry& entry(unsigned id) const;
    void require_closed(unsigned id) const;
    std::vector<unsigned> probe(Source source);

    Eal& eal_;
    std::vector<Entry> entries_;
};

}  // namespace millrace
#pragma GCC visibility pop
