// Large receive offload: TCP segments that follow each other become one packet. It keeps the first one's headers as
// they were, and its completion says what the driver must put right.
#pragma once

#include "engine/arrival.hpp"
#include "engine/completion_queue.hpp"

namespace simcard {

class LroSession {
public:
    static bool may_merge(const Arrival& arrival);

    explicit LroSession(const Arrival& first);
    LroSession(const LroSession&) = delete;
    LroSession& operator=(const LroSession&) = delete;

    /// False if the frame is not the next segment, or does not fit.
    bool add(const Arrival& arrival);
    bool is_finished() const { return pushed_ || segments == UINT8_MAX; }
    Arrival whole() const;
    void describe(mlx5_cqe64& cqe) const;

    unsigned segments = 1;
    const LroSpec spec;

private:
    void note_header(Bytes frame);

    std::vector<std::uint8_t> frame_;
    const Headers headers_;
    const Arrival first_;
    std::size_t end_;  // of the payload so far, before any padding
    std::uint32_t acknowledged_ = 0;
    std::uint16_t window_ = 0;
    std::uint8_t least_ttl_ = UINT8_MAX;
    bool pushed_ = false;
};

}  // namespace simcard
