// The card as one PCI device for QEMU. QEMU's proxy has too little configuration space for SR-IOV, so that device poses
// as an Intel VMD bridge, out of whose BARs Linux makes a PCI domain that holds the card's functions.
#pragma once

#include "board/by_hand.hpp"
#include "engine/card.hpp"
#include "pci/endpoint.hpp"

namespace simcard {

class Bridge final : public Bus {
public:
    /// The guest's memory beyond the first 2 GiB lies at 4 GiB and up.
    static constexpr std::uint64_t low_memory = std::uint64_t{2} << 30, high_memory_at = std::uint64_t{4} << 30;

    /// `on_removal` is called once, after a remove fault.
    Bridge(std::span<std::uint8_t> guest_memory, by_hand::Mailbox& mailbox, Endpoint::Signal signal,
           std::function<void()> on_removal);

    /// The guest's accesses, by bus address. The caller holds the card.
    void read(std::uint64_t address, std::span<std::uint8_t> into);
    void write(std::uint64_t address, Bytes value);

    std::uint8_t* memory(std::uint64_t address, std::size_t length) override;
    void interrupt(Function& function, unsigned vector) override;
    void after_round() override;
    bool may_receive(const Port& port) const override;

    ConfigSpace config;
    /// Frames wait on the wires until this is set, so that the guest's start loses none.
    std::atomic<bool> is_ready{false};

private:
    struct Place {
        enum class Type : std::uint8_t { nothing, configuration, registers, bell } type = Type::nothing;
        Endpoint* endpoint = nullptr;
        std::uint32_t offset = 0;
    };

    Place decode(std::uint64_t address);
    Endpoint& endpoint(unsigned port, unsigned vport) {
        return endpoints_[port * (1 + limits::virtual_functions) + vport];
    }
    void answer_mailbox();

    const std::span<std::uint8_t> guest_memory_;
    by_hand::Mailbox& mailbox_;
    const Endpoint::Signal signal_;
    std::function<void()> on_removal_;
    std::deque<Endpoint> endpoints_;

public:
    /// Last, so that it goes first.
    Card card{*this};
};

}  // namespace simcard
