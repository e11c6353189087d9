// An indirect memory key whose addresses repeat one block of pieces, so that a frame written at the start of a block
// is dealt out to several arrays.
#pragma once

#include "devx/command.hpp"
#include "stream/plan.hpp"

namespace millrace::mlx5 {

class SplitKey {
public:
    static bool offered(const Context& context);

    /// Its addresses run from 0.
    SplitKey(const Context& context, const StreamPlan& plan, const StreamMemories& memories);

    std::uint32_t key() const noexcept { return object_.number() << 8; }

private:
    Handle<ibv_mr, ibv_dereg_mr> nowhere_;  // discards what is written to it
    devx::Object object_;
};

}  // namespace millrace::mlx5
