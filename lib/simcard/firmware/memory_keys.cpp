// Umems, and memory keys: physical, direct over pages or a umem, and indirect over a list or a repeated block.
#include <algorithm>

#include "firmware/commands.hpp"

namespace simcard {
namespace {

using Context = prm::MkeyContext;
constexpr std::uint32_t repeated_block_marker = 0x400;
constexpr std::size_t unit = 16;

template <typename Entry>
Entry entry_at(Bytes list, std::size_t index) {
    Entry entry;
    std::memcpy(&entry, &list[index * unit], unit);
    return entry;
}

void add_entry(Mkey& key, Mkey::Entry entry) {
    check_parameter(entry.bytes != 0, "entry {} of the key is empty", key.entries.size());
    if (entry.key != null_key) {
        const Mkey* target = key.function.mkey(entry.key);
        firmware_requires(target != nullptr, prm::Status::bad_resource,
                          "entry {} of the key names lkey {:#x}, which "
                          "does not exist",
                          key.entries.size(), entry.key);
        key.depth = std::max(key.depth, target->depth + 1);
        check_parameter(key.depth <= limits::key_indirection, "keys nest more than {} deep", limits::key_indirection);
    }
    entry.offset = key.block_bytes;
    key.block_bytes += entry.bytes;
    key.entries.push_back(entry);
}

void read_repeated_block(Mkey& key, Bytes list) {
    const auto header = entry_at<mlx5_wqe_umr_repeat_block_seg>(list, 0);
    const unsigned count = be16toh(header.num_ent);
    const std::uint64_t repetitions = be32toh(header.repeat_count);
    check_parameter(count != 0 && count < list.size() / unit, "a block of {} entries does not fit the list", count);
    for (unsigned index = 1; index <= count; ++index) {
        const auto entry = entry_at<mlx5_wqe_umr_repeat_ent_seg>(list, index);
        add_entry(key, {be32toh(entry.memkey), be64toh(entry.va), be16toh(entry.byte_count), be16toh(entry.stride)});
    }
    check_parameter(key.block_bytes == be32toh(header.byte_count), "the block's entries total {} bytes, not {}",
                    key.block_bytes, be32toh(header.byte_count));
    check_parameter(key.length <= key.block_bytes * repetitions, "the key is longer than its {} blocks of {} bytes",
                    repetitions, key.block_bytes);
}

void read_list(Mkey& key, Bytes list, std::uint64_t fixed_size) {
    for (std::size_t index = 0; index < list.size() / unit && key.block_bytes < key.length; ++index) {
        const auto entry = entry_at<mlx5_wqe_umr_klm_seg>(list, index);
        add_entry(key, {be32toh(entry.mkey), be64toh(entry.address),
                        fixed_size != 0 ? fixed_size : be32toh(entry.byte_count), 0});
    }
    check_parameter(key.length <= key.block_bytes, "the key is longer than the {} bytes of its entries",
                    key.block_bytes);
}

void read_translation(Mkey& key, const Command& command, prm::ConstView<Context> context) {
    const std::size_t units = command.input<prm::CreateMkey>().get(prm::CreateMkey::translations_octword_actual_size);
    const std::size_t room = context.get(Context::translations_octword_size);
    check_parameter(room % 4 == 0 && room != 0 && room <= 1U << limits::log_key_list && units <= room,
                    "translations_octword_size {} is not a multiple of 4 that holds the {} entries", room, units);
    if (!key.usable) return;
    check_parameter(units != 0 && key.length != 0, "the key has no entries or no length");
    const Bytes list =
        command.input<prm::CreateMkey>(units * unit).bytes().subspan(prm::CreateMkey::size, units * unit);
    if (context.get(Context::access_mode_1_0) == prm::MkeyAccess::ksm) {
        return read_list(key, list, std::uint64_t{1} << context.get(Context::log_page_size));
    }
    load32(&list[4]) == repeated_block_marker ? read_repeated_block(key, list) : read_list(key, list, 0);
}

void read_pages(Mkey& key, const Command& command, prm::ConstView<Context> context) {
    const std::size_t units = command.input<prm::CreateMkey>().get(prm::CreateMkey::translations_octword_actual_size);
    key.most_pages = 2 * std::size_t{context.get(Context::translations_octword_size)};
    key.list.log_page_size = context.get(Context::log_page_size);
    check_parameter(2 * units <= key.most_pages, "translations_octword_size does not hold the {} entries", units);
    key.list.set(0, command.input<prm::CreateMkey>(units * unit).bytes().subspan(prm::CreateMkey::size, units * unit));
}

}  // namespace

Made create_umem(const Command& command) {
    using In = layout::CreateUmem;
    const auto input = command.input<In>();
    const auto umem = std::make_shared<Umem>(command.owner());
    umem->list = command.pages(In::size, prm::log_adapter_page + input.get(In::log_page_size));
    umem->lead = input.get(In::page_offset);
    check_parameter(input.get(In::num_of_mtt) == umem->list.pages.size() && umem->lead < umem->list.bytes(),
                    "the list of pages is not as long as num_of_mtt and page_offset say");
    umem->writable =
        std::ranges::all_of(umem->list.pages, [](std::uint64_t page) { return (page & PageList::writable) != 0; });
    return umem;
}

void query_special_contexts(const Command& command) {
    constexpr unsigned size = 32, dump_fill_at = 8, null_at = 16, terminate_scatter_list_at = 20;
    const std::span reply = command.output<prm::Reply>(size).bytes();
    store32(&reply[dump_fill_at], null_key);
    store32(&reply[null_at], null_key);
    store32(&reply[terminate_scatter_list_at], MLX5_INVALID_LKEY);
}

Made create_mkey(const Command& command) {
    const auto input = command.input<prm::CreateMkey>();
    const auto context = input.at(prm::CreateMkey::context);
    const prm::MkeyAccess mode = context.get(Context::access_mode_1_0);
    const bool physical = mode == prm::MkeyAccess::physical, everything = context.get(Context::length64);
    check_parameter(context.get(Context::access_mode_4_2) == 0 && (physical || !everything),
                    "the access mode is unknown");
    check_parameter(!physical || command.uid() == 0, "a program's key cannot name physical memory");
    check_parameter(context.get(Context::qpn) == 0xffffff, "a key that is not bound to a queue pair has qpn 0xffffff");
    check_parameter(!context.get(Context::relaxed_ordering_write) && !context.get(Context::relaxed_ordering_read),
                    "the capabilities do not offer relaxed ordering");
    auto key = std::make_shared<Mkey>(command.owner());
    key->pd = command.find<ProtectionDomain>(context.get(Context::pd));
    key->variant = context.get(Context::mkey_7_0);
    key->usable = !context.get(Context::free);
    key->readable = context.get(Context::lr);
    key->writable = context.get(Context::lw);
    key->start = context.get(Context::start_addr);
    key->length = everything ? UINT64_MAX : context.get(Context::len);
    key->mode = mode;
    key->takes_umr = context.get(Context::umr_en);
    if (physical) {
        key->pd->is_kernels = true;
    } else if (mode == prm::MkeyAccess::pages && input.get(prm::CreateMkey::mkey_umem_valid)) {
        key->umem = command.find<Umem>(input.get(prm::CreateMkey::mkey_umem_id));
        key->umem_offset = input.get(prm::CreateMkey::mkey_umem_offset);
        check_parameter(key->umem->writable || !key->writable, "a writable key needs a umem with local write access");
        key->umem->require_within("key's memory", key->umem_offset, key->length);
    } else if (mode == prm::MkeyAccess::pages) {
        read_pages(*key, command, context);
    } else {
        read_translation(*key, command, context);
    }
    return key;
}

}  // namespace simcard
