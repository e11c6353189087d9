// The allocator behind Eal::allocate(). Its books are kept outside the memory, where no card can write over them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "pages.hpp"

namespace millrace::detail {

class Heap final : public MemorySource, public std::enable_shared_from_this<Heap> {
public:
    /// `home` is the node to try first when the caller has no preference.
    Heap(const EalConfig& config, int home, const HostMemory& host);

    /// An empty `name` makes no zone. With a `reach`, the block has pages of its own and can grow that far.
    Memory allocate(const std::string& name, std::size_t bytes, std::size_t alignment, int socket,
                    std::size_t reach = 0);
    void grow(Memory& memory, std::size_t bytes);
    Memory allocate_near(std::size_t bytes, std::size_t alignment, int socket);
    void release(std::byte* data, std::size_t bytes) noexcept override;
    std::span<std::byte> find(const std::string& name) const;
    std::size_t in_use() const;
    std::vector<MemoryZone> zones() const;

private:
    struct Chunk {
        Mapping mapping;
        std::map<std::size_t, std::size_t> gaps;  ///< from the start of each free stretch to its end
        /// The same for those in use. A freed block's node moves to the gaps, so freeing takes no memory.
        std::map<std::size_t, std::size_t> blocks;
        std::size_t untouched = 0;  ///< from here on it is still zero
        std::size_t reach = 0;      ///< of its one block, if that can grow

        std::byte* carve(std::size_t bytes, std::size_t alignment);
        void give_back(std::size_t start) noexcept;
        bool is_shared() const;
    };

    std::vector<unsigned> nodes_for(int socket) const;
    /// Throws if `bytes` more are over the limit in all, or on each of the nodes.
    std::vector<unsigned> within_limits(std::vector<unsigned> nodes, std::size_t bytes) const;
    std::pair<std::byte*, unsigned> place(std::size_t bytes, std::size_t alignment, std::span<const unsigned> nodes,
                                          std::size_t reach);
    std::size_t limit_on(unsigned node) const { return node < node_limits_.size() ? node_limits_[node] : 0; }

    mutable std::mutex mutex_;
    PageSource pages_;
    std::vector<unsigned> nodes_;  ///< in order of preference
    std::size_t limit_;
    std::vector<std::size_t> node_limits_;
    std::once_flag told_of_other_node_;
    std::size_t used_ = 0;
    std::vector<std::size_t> used_on_node_;
    std::map<const std::byte*, Chunk> chunks_;
    std::map<std::string, std::span<std::byte>> zones_;
};

}  // namespace millrace::detail
