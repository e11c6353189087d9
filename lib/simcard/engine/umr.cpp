#include "engine/umr.hpp"

#include "engine/function.hpp"

namespace simcard {
namespace {

using Context = prm::MkeyContext;

constexpr std::size_t control_at = sizeof(mlx5_wqe_ctrl_seg), context_at = control_at + sizeof(mlx5_wqe_umr_ctrl_seg),
                      list_at = context_at + Context::size, octoword = 16;
// mlx5dv.h leaves these out.
constexpr std::uint8_t fails_unless_free = 1 << 5, fails_if_free = 1 << 6;
constexpr std::uint64_t changes_page_size = 1 << 1, changes_pd = 1 << 7, changes_local_read = 1 << 17;
constexpr std::uint8_t bind_error = MLX5_CQE_SYNDROME_MW_BIND_ERR;

std::vector<std::uint8_t> read_list(const Function& function, const ProtectionDomain* pd, Bytes rest, bool is_inline,
                                    std::size_t length) {
    if (length == 0) return {};
    if (is_inline) {
        expect(length <= rest.size(), malformed, "its {} bytes of pages run past its end", length);
        return {rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(length)};
    }
    mlx5_wqe_data_seg pointer;
    expect(rest.size() >= sizeof pointer, malformed, "it has no data segment for its pages");
    std::memcpy(&pointer, rest.data(), sizeof pointer);
    std::vector<std::uint8_t> list(std::min<std::size_t>(length, be32toh(pointer.byte_count)));
    if (auto problem = dma_read({function, pd, be32toh(pointer.lkey), be64toh(pointer.addr)}, list))
        throw DescriptorError{MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, std::move(*problem)};
    return list;
}

void change_fields(Mkey& key, prm::ConstView<Context> context, std::uint64_t mask) {
    const auto changes = [mask](std::uint64_t bit) { return (mask & bit) != 0; };
    if (changes(changes_pd)) {
        Object* const pd = key.function.lookup(Kind::pd, context.get(Context::pd));
        expect(pd != nullptr, bind_error, "there is no pd {:#x}", context.get(Context::pd));
        key.pd = std::static_pointer_cast<ProtectionDomain>(pd->shared_from_this());
    }
    if (changes(changes_page_size)) key.list.log_page_size = context.get(Context::log_page_size);
    if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN)) key.length = context.get(Context::len);
    if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR)) key.start = context.get(Context::start_addr);
    if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY)) key.variant = context.get(Context::mkey_7_0);
    if (changes(changes_local_read)) key.readable = context.get(Context::lr);
    if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE)) key.writable = context.get(Context::lw);
    if (changes(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE)) key.usable = !context.get(Context::free);
}

}  // namespace

void execute_umr(Function& function, const ProtectionDomain* pd, Bytes descriptor) {
    expect(descriptor.size() >= list_at, malformed, "a UMR descriptor has {} bytes or more", list_at);
    mlx5_wqe_umr_ctrl_seg control;
    std::memcpy(&control, &descriptor[control_at], sizeof control);
    const auto has = [&](std::uint8_t flag) { return (control.flags & flag) != 0; };
    const std::uint32_t named = load32(&descriptor[offsetof(mlx5_wqe_ctrl_seg, imm)]);
    auto* const key = static_cast<Mkey*>(function.lookup(Kind::mkey, named >> 8));
    expect(key != nullptr && key->takes_umr, bind_error, "lkey {:#x} names no key that was made with umr_en", named);
    expect(key->mode == prm::MkeyAccess::pages && !key->umem, malformed,
           "UMR is modelled only for a key with its own pages");
    expect(!has(key->usable ? fails_unless_free : fails_if_free), bind_error, "lkey {:#x} is {}", named,
           key->usable ? "in use" : "free");

    const std::uint64_t offset = has(MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET)
                                     ? std::uint64_t{load32(control.rsvd1)} << 16 | be16toh(control.translation_offset)
                                     : 0;
    const std::vector<std::uint8_t> list =
        read_list(function, pd, descriptor.subspan(list_at), has(MLX5_WQE_UMR_CTRL_FLAG_INLINE),
                  be16toh(control.klm_octowords) * octoword);
    // Lists come in blocks of 64 bytes, so the last may reach past the key's room.
    const std::size_t first = 2 * offset, room = (key->most_pages + 7) / 8 * 8;
    expect(first + list.size() / 8 <= room, bind_error, "lkey {:#x} has room for only {} pages", named,
           key->most_pages);
    change_fields(*key, prm::ConstView<Context>{descriptor.subspan(context_at)}, be64toh(control.mkey_mask));
    key->list.set(first, list);
}

}  // namespace simcard
