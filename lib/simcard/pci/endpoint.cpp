#include "pci/endpoint.hpp"

#include <algorithm>

#include "engine/clock.hpp"
#include "pci/command_queue.hpp"

namespace simcard {
namespace {

constexpr std::uint16_t mellanox = 0x15b3, ethernet_class = 0x0200, no_id = 0xffff;
constexpr unsigned express_at = 0x60, msix_at = 0x9c, sriov_at = 0x100;

// In the BAR. The initialization segment comes first, and UAR N is page N.
constexpr std::uint32_t firmware_at = 0, command_version_at = 4, command_page_high_at = 0x10,
                        command_page_low_at = 0x14, command_doorbell_at = 0x18, health_at = 0x1010, vectors_at = 0x2000,
                        pending_at = 0x3000, uars_at = 0x4000;
constexpr std::uint32_t command_version = 5, state_bits = 7 << 8, state_disabled = 1 << 8, state_reset = 7 << 8;

}  // namespace

Endpoint::Endpoint(Function& own_function, const Signal& signal)
    : function{own_function},
      config{function.is_physical() ? mellanox : no_id, function.is_physical() ? model().pci_id : no_id,
             ethernet_class},
      signal_{signal} {
    constexpr std::uint32_t multifunction = 0x80, version_2_endpoint = 2, sixteen_lanes = 16 << 4;
    const std::uint32_t link =
        sixteen_lanes | (model().general_caps_2 ? PCI_EXP_LNKCAP_SLS_16_0GB : PCI_EXP_LNKCAP_SLS_8_0GB);
    config.define(PCI_STATUS, 2, PCI_STATUS_CAP_LIST);
    config.define(PCI_SUBSYSTEM_VENDOR_ID, 4, 0x0016 << 16 | mellanox);
    config.define(PCI_CAPABILITY_LIST, 1, express_at);
    config.define(express_at, 4, version_2_endpoint << 16 | msix_at << 8 | PCI_CAP_ID_EXP);
    config.define(express_at + PCI_EXP_DEVCTL, 2, PCI_EXP_DEVCTL_READRQ_512B | PCI_EXP_DEVCTL_RELAX_EN, 0x7fff);
    config.define(express_at + PCI_EXP_LNKCAP, 4, link);
    config.define(express_at + PCI_EXP_LNKSTA, 2, link);
    config.define(express_at + PCI_EXP_LNKCAP2, 4, (2U << (link & PCI_EXP_LNKCAP_SLS)) - 2);
    config.define(msix_at, 2, PCI_CAP_ID_MSIX);
    config.define(msix_at + PCI_MSIX_FLAGS, 2, vectors_.size() - 1, PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
    config.define(msix_at + PCI_MSIX_TABLE, 4, vectors_at);
    config.define(msix_at + PCI_MSIX_PBA, 4, pending_at);
    if (!function.is_physical()) return;
    config.define(PCI_HEADER_TYPE, 1, multifunction);
    config.define_bar(PCI_BASE_ADDRESS_0, bar_size);
    define_sriov();
}

void Endpoint::define_sriov() {
    config.define(sriov_at, 4, 1 << 16 | PCI_EXT_CAP_ID_SRIOV);
    config.define(sriov_at + PCI_SRIOV_CTRL, 2, 0, PCI_SRIOV_CTRL_VFE | PCI_SRIOV_CTRL_MSE);
    config.define(sriov_at + PCI_SRIOV_INITIAL_VF, 2, limits::virtual_functions);
    config.define(sriov_at + PCI_SRIOV_TOTAL_VF, 2, limits::virtual_functions);
    config.define(sriov_at + PCI_SRIOV_NUM_VF, 2, 0, 0xffff);
    config.define(sriov_at + PCI_SRIOV_FUNC_LINK, 1, devfn());
    config.define(sriov_at + PCI_SRIOV_VF_OFFSET, 2, 8 * (function.port.index + 1) - devfn());
    config.define(sriov_at + PCI_SRIOV_VF_STRIDE, 2, 1);
    config.define(sriov_at + PCI_SRIOV_VF_DID, 2, model().vf_pci_id);
    config.define(sriov_at + PCI_SRIOV_SUP_PGSIZE, 4, 1);
    config.define(sriov_at + PCI_SRIOV_SYS_PGSIZE, 4, 1);
    config.define_bar(sriov_at + PCI_SRIOV_BAR, bar_size);
}

unsigned Endpoint::devfn() const {
    return function.is_physical() ? function.port.index : 8 * (function.port.index + 1) + function.vport_number - 1;
}

unsigned Endpoint::enabled_virtual_functions() const {
    const bool enabled = (config.read(sriov_at + PCI_SRIOV_CTRL, 2) & PCI_SRIOV_CTRL_VFE) != 0;
    return enabled ? config.read(sriov_at + PCI_SRIOV_NUM_VF, 2) : 0;
}

std::uint32_t Endpoint::virtual_functions_bar() const { return config.read(sriov_at + PCI_SRIOV_BAR); }

void Endpoint::write_config(unsigned offset, unsigned length, std::uint32_t value) {
    config.write(offset, length, value);
    send_pending();
}

void Endpoint::interrupt(unsigned vector) {
    pending_ |= std::uint64_t{1} << vector;
    send_pending();
}

void Endpoint::send_pending() {
    constexpr std::uint32_t switches = PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL;
    if ((config.read(msix_at + PCI_MSIX_FLAGS, 2) & switches) != PCI_MSIX_FLAGS_ENABLE) return;
    for (std::uint64_t left = pending_; left != 0; left &= left - 1) {
        const Vector& vector = vectors_[std::countr_zero(left)];
        if ((vector.masked & 1) != 0) continue;
        pending_ &= ~(left & -left);
        signal_(std::uint64_t{vector.address_high} << 32 | vector.address_low, vector.data);
    }
}

std::uint32_t Endpoint::read_initialization_segment(std::uint32_t offset) {
    const auto& [major, minor, patch] = model().firmware;
    switch (offset) {
        case firmware_at: return std::uint32_t{minor} << 16 | major;
        case command_version_at: return command_version << 16 | patch;
        case command_page_high_at: return command_page_ >> 32;
        case command_page_low_at:
            return command_page_ | interface_state_ | command_queue::log_slots << 4 | command_queue::log_slot_size;
        case health_at: return ++health_ & 0xffffff;
        default: return 0;
    }
}

void Endpoint::read_bar(std::uint32_t offset, std::span<std::uint8_t> into) {
    const auto take = [&](std::uint32_t start, Bytes registers) {
        const bool within = offset >= start && offset - start + into.size() <= registers.size();
        if (within) std::memcpy(into.data(), &registers[offset - start], into.size());
        return within;
    };
    if (take(vectors_at, bytes_of(vectors_)) || take(pending_at, bytes_of(pending_))) return;
    if (offset != health_at && take(clock::page_offset, clock::read_registers())) return;
    if (into.size() == 4) store32(into.data(), read_initialization_segment(offset));
}

void Endpoint::write_bar(std::uint32_t offset, Bytes value) {
    if (offset >= uars_at) return function.store_to_uar(offset / page_size, offset % page_size, value);
    if (offset >= vectors_at && offset - vectors_at + value.size() <= sizeof vectors_) {
        std::memcpy(reinterpret_cast<std::uint8_t*>(&vectors_) + (offset - vectors_at), value.data(), value.size());
        return send_pending();
    }
    if (value.size() != 4) return;
    const std::uint32_t word = load32(value.data());
    if (offset == command_doorbell_at) command_queue::ring(function, command_page_, word);
    if (offset == command_page_high_at) command_page_ = std::uint64_t{word} << 32;
    if (offset != command_page_low_at) return;
    command_page_ = (command_page_ >> 32 << 32) | (word & -page_size);
    interface_state_ = (word & state_bits) == state_reset ? state_disabled : word & state_bits;
    if (interface_state_ == state_disabled) function.reset();
}

}  // namespace simcard
