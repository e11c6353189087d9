#include "stream/split_key.hpp"

#include <millrace/detail/cpu.hpp>

#include "devx/domain.hpp"

namespace millrace::mlx5 {

using prm::GeneralCaps;
using prm::MkeyContext;

namespace {

// The key's list is one of these, an entry for each piece, and zeros up to a multiple of four.
struct BlockHeader {
    be32 block_bytes;
    be32 marker{0x400};
    be32 repetitions;
    be32 entries;
};

struct BlockEntry {
    be16 step;
    be16 bytes;
    be32 key;
    be64 address;
};
static_assert(sizeof(BlockHeader) == prm::segment_bytes && sizeof(BlockEntry) == prm::segment_bytes);

// Some firmware takes no key that is ordered strictly. A completion still follows the bytes that it announces.
void choose_ordering(const Context& context, prm::View<MkeyContext> key) {
    constexpr unsigned relaxed = 2;
    const auto reply = devx::query_caps<GeneralCaps>(context);
    const auto card = reply.at(prm::QueriedCaps<GeneralCaps>::page);
    if (!card.get(GeneralCaps::mkc_order_write_after_write_ro_only)) return;
    key.set(MkeyContext::relaxed_ordering_write, card.get(GeneralCaps::relaxed_ordering_write));
    key.set(MkeyContext::relaxed_ordering_read,
            card.get(GeneralCaps::relaxed_ordering_read) || card.get(GeneralCaps::pci_relaxed_ordered_read));
    if (card.get(GeneralCaps::mkc_order_read_after_write)) key.set(MkeyContext::order_read_after_write, relaxed);
}

devx::Object create_key(const Context& context, const StreamPlan& plan, const StreamMemories& memories,
                        const ibv_mr& nowhere) {
    constexpr std::uint32_t no_queue_pair = 0xffffff;
    const std::uint32_t block_bytes = 1U << plan.shape.striding->log_stride_bytes;
    const std::uint32_t entries = plan.pieces.size(), units = detail::align_up(1 + entries, 4);
    const auto create = devx::command<prm::CreateMkey>(prm::Opcode::create_mkey, units * prm::segment_bytes);
    create.set(prm::CreateMkey::translations_octword_actual_size, units);
    const auto key = create.at(prm::CreateMkey::context);
    key.set(MkeyContext::access_mode_1_0, prm::MkeyAccess::klm);
    key.set(MkeyContext::lr, true);
    key.set(MkeyContext::lw, true);
    key.set(MkeyContext::qpn, no_queue_pair);
    key.set(MkeyContext::pd, devx::query_pd_number(context));
    key.set(MkeyContext::len, plan.slots * block_bytes);
    key.set(MkeyContext::translations_octword_size, units);
    choose_ordering(context, key);

    std::uint8_t* list = &create.bytes()[prm::CreateMkey::size];
    const auto append = [&](const auto& unit) {
        std::memcpy(list, &unit, sizeof unit);
        list += sizeof unit;
    };
    append(BlockHeader{
        .block_bytes = block_bytes, .repetitions = static_cast<std::uint32_t>(plan.slots), .entries = entries});
    for (const FramePiece& piece : plan.pieces) {
        const std::uint64_t address = memories.address_of(piece);
        append(BlockEntry{static_cast<std::uint16_t>(piece.pitch), static_cast<std::uint16_t>(piece.bytes),
                          piece.discarded() ? be32{nowhere.lkey} : memories.of(piece).key,
                          piece.discarded() ? 0 : address});
    }
    return {context, "an indirect memory key", create.bytes()};
}

}  // namespace

bool SplitKey::offered(const Context& context) {
    if (!context.has_devx()) return false;
    const auto reply = devx::query_caps<GeneralCaps>(context);
    if (reply.at(prm::QueriedCaps<GeneralCaps>::page).get(GeneralCaps::repeated_block_disabled)) return false;
    return Handle<ibv_mr, ibv_dereg_mr>{ibv_alloc_null_mr(context.pd())} != nullptr;
}

SplitKey::SplitKey(const Context& context, const StreamPlan& plan, const StreamMemories& memories)
    : nowhere_{context.require(ibv_alloc_null_mr(context.pd()), "creating a null memory key")},
      object_{create_key(context, plan, memories, *nowhere_)} {}

}  // namespace millrace::mlx5
