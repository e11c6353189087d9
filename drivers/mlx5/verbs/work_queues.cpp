#include "verbs/objects.hpp"

namespace millrace::mlx5::verbs {

namespace {

struct CqRequest {
    unsigned entries;
    std::optional<Compression> compression;
    ibv_comp_channel* channel = nullptr;
    bool real_time = false;
};

struct CompletionQueue {
    CompletionQueue(const Context& context, const CqRequest& request) {
        // rdma-core adds one to the size before rounding it up, and takes the entry size from the environment.
        ibv_cq_init_attr_ex common{.cqe = request.entries - 1, .channel = request.channel};
        if (request.real_time) common.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
        mlx5dv_cq_init_attr own{.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE, .cqe_size = sizeof(prm::Cqe)};
        if (request.compression) {
            own.comp_mask |= MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE;
            own.cqe_comp_res_format = request.compression->format == MiniFormat::hash
                                          ? MLX5DV_CQE_RES_FORMAT_HASH
                                          : MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX;
        }
        handle.reset(ibv_cq_ex_to_cq(
            context.require(mlx5dv_create_cq(context.get(), &common, &own), "creating a completion queue")));
        mlx5dv_obj objects{.cq = {handle.get(), &inside}};
        context.require_zero(mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ), "mapping a completion queue");
    }

    CompletionRing ring() const noexcept {
        return {static_cast<prm::Cqe*>(inside.buf), reinterpret_cast<be32*>(inside.dbrec), inside.cqe_cnt - 1};
    }

    Handle<ibv_cq, ibv_destroy_cq> handle;
    mlx5dv_cq inside{};
};

ibv_comp_channel* create_channel(const Context& context) {
    ibv_comp_channel* const channel =
        context.require(ibv_create_comp_channel(context.get()), "creating an event channel");
    make_nonblocking(channel->fd);
    return channel;
}

ibv_wq* create_wq(const Context& context, const ReceiveShape& shape, ibv_cq* cq) {
    ibv_wq_init_attr common{.wq_type = IBV_WQT_RQ,
                            .max_wr = shape.wqes,
                            .max_sge = shape.segments,
                            .pd = context.pd(),
                            .cq = cq,
                            .comp_mask = IBV_WQ_INIT_ATTR_FLAGS};
    if (shape.strip_vlan) common.create_flags |= IBV_WQ_FLAGS_CVLAN_STRIPPING;
    if (shape.pad_frames) common.create_flags |= IBV_WQ_FLAGS_PCI_WRITE_END_PADDING;
    mlx5dv_wq_init_attr own{};
    if (shape.striding) {
        own = {MLX5DV_WQ_INIT_ATTR_MASK_STRIDING_RQ,
               {shape.striding->log_stride_bytes, shape.striding->log_strides, 0}};
    }
    return context.require(mlx5dv_create_wq(context.get(), &common, &own), "creating a receive queue");
}

class Wq final : public ReceiveQueue {
public:
    Wq(const Context& context, const Capabilities& capabilities, const ReceiveShape& shape)
        : context_{context},
          channel_{shape.waitable ? create_channel(context) : nullptr},
          cq_{context, {shape.completions(), shape.compression, channel_.get(), capabilities.verbs_offers_real_time}},
          wq_{create_wq(context, shape, cq_.handle.get())} {
        mlx5dv_rwq inside{};
        mlx5dv_obj objects{.rwq = {wq_.get(), &inside}};
        context.require_zero(mlx5dv_init_obj(&objects, MLX5DV_OBJ_RWQ), "mapping a receive queue");
        if (inside.stride != shape.wqe_bytes() || inside.wqe_cnt != shape.wqes) {
            throw Error{EINVAL, format("{}: rdma-core made a receive ring of another shape than asked", context.name()),
                        "unset MLX5_RWQ_SIGNATURE"};
        }
        completions = cq_.ring();
        wqes = static_cast<std::byte*>(inside.buf);
        doorbell_record = reinterpret_cast<be32*>(inside.dbrec) + prm::receive_word;
        entries = inside.wqe_cnt;
        number = wq_->wq_num;
        cq_number = cq_.inside.cqn;
        cq_doorbell = static_cast<std::byte*>(cq_.inside.cq_uar) + prm::cq_doorbell_offset;
        if (channel_) event_fd = channel_->fd;
    }

    // There is no query, and the kernel does not learn that the card has failed the queue. So try both states.
    void reset() override {
        if (wq_->state == IBV_WQS_RESET || move(IBV_WQS_RDY, IBV_WQS_RESET) == 0) return;
        context_.require_zero(move(IBV_WQS_ERR, IBV_WQS_RESET), "resetting a receive queue");
    }
    void make_ready() override { context_.require_zero(move(IBV_WQS_RESET, IBV_WQS_RDY), "starting a receive queue"); }
    void flush() override {
        if (move(IBV_WQS_RDY, IBV_WQS_ERR) == 0 || errno == EINVAL) return;  // the latter if it has failed already
        throw context_.failure(errno, "draining a receive queue");
    }

    unsigned take_events() noexcept override {
        unsigned count = 0;
        ibv_cq* cq = nullptr;
        for (void* user = nullptr; ibv_get_cq_event(channel_.get(), &cq, &user) == 0;) ++count;
        if (count != 0) ibv_ack_cq_events(cq_.handle.get(), count);
        return count;
    }

    ibv_wq* get() const noexcept { return wq_.get(); }

private:
    int move(ibv_wq_state from, ibv_wq_state to) noexcept {
        ibv_wq_attr change{
            .attr_mask = IBV_WQ_ATTR_STATE | IBV_WQ_ATTR_CURR_STATE, .wq_state = to, .curr_wq_state = from};
        return ibv_modify_wq(wq_.get(), &change);
    }

    const Context& context_;
    Handle<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
    CompletionQueue cq_;
    Handle<ibv_wq, ibv_destroy_wq> wq_;
};

// With one pointer in each, a work request takes one block.
ibv_qp* create_qp(const Context& context, unsigned blocks, ibv_cq* cq) {
    ibv_qp_init_attr request{
        .send_cq = cq, .recv_cq = cq, .cap = {.max_send_wr = blocks, .max_send_sge = 1}, .qp_type = IBV_QPT_RAW_PACKET};
    return context.require(ibv_create_qp(context.pd(), &request), "creating a send queue");
}

class Qp final : public SendQueue {
public:
    Qp(const Context& context, unsigned blocks)
        : context_{context}, cq_{context, {blocks}}, qp_{create_qp(context, blocks, cq_.handle.get())} {
        mlx5dv_qp inside{};
        mlx5dv_obj objects{.qp = {qp_.get(), &inside}};
        context.require_zero(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP), "mapping a send queue");
        completions = cq_.ring();
        wqes = static_cast<std::byte*>(inside.sq.buf);
        doorbell_record = reinterpret_cast<be32*>(inside.dbrec) + prm::send_word;
        entries = inside.sq.wqe_cnt;
        number = qp_->qp_num;
        doorbell = inside.bf.reg;
        blueflame_bytes = inside.bf.size;
        cq_number = cq_.inside.cqn;
    }

    void reset() override {
        if (query() != IBV_QPS_RESET) move(IBV_QPS_RESET);
    }

    // A queue that the card has failed still shows as ready, and refuses to go where it is already.
    void flush() override {
        if (query() == IBV_QPS_RESET || try_move(IBV_QPS_ERR) == 0 || errno == EINVAL) return;
        throw context_.failure(errno, "draining a send queue");
    }

    void make_ready() override {
        for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) move(state);
    }

private:
    // The query is how the kernel learns that the card has failed the queue.
    ibv_qp_state query() {
        ibv_qp_attr now{};
        ibv_qp_init_attr made{};
        context_.require_zero(ibv_query_qp(qp_.get(), &now, IBV_QP_STATE, &made), "querying a send queue");
        return now.qp_state;
    }

    void move(ibv_qp_state to) { context_.require_zero(try_move(to), "changing the state of a send queue"); }

    int try_move(ibv_qp_state to) noexcept {
        ibv_qp_attr change{.qp_state = to, .port_num = 1};
        const int given = to == IBV_QPS_INIT ? IBV_QP_STATE | IBV_QP_PORT : IBV_QP_STATE;
        return ibv_modify_qp(qp_.get(), &change, given);
    }

    const Context& context_;
    CompletionQueue cq_;
    Handle<ibv_qp, ibv_destroy_qp> qp_;
};

}  // namespace

std::unique_ptr<ReceiveQueue> create_receive_queue(const Context& context, const Capabilities& capabilities,
                                                   const ReceiveShape& shape) {
    return std::make_unique<Wq>(context, capabilities, shape);
}

std::unique_ptr<SendQueue> create_send_queue(const Context& context, unsigned blocks) {
    return std::make_unique<Qp>(context, blocks);
}

ibv_wq* work_queue_of(ReceiveQueue& queue) noexcept { return static_cast<Wq&>(queue).get(); }

}  // namespace millrace::mlx5::verbs
