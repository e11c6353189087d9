// A capture file's frames, at their recorded times or at a rate. One queue sends them all, which keeps their order.
#include <cmath>
#include <filesystem>

#include <millrace/detail/text.hpp>

#include "commands.hpp"
#include "common/interrupt.hpp"
#include "common/lanes.hpp"
#include "file/reader.hpp"
#include "sender.hpp"
#include "sending_port.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr unsigned buffer_size = 2048;
// So that the first frames reach the card before their time.
constexpr double head_start = 0.05;
constexpr double seconds_between_marks = 0.001;

/// The frames of all loops, each with its planned time.
class Playlist {
public:
    explicit Playlist(const Options& options)
        : options_{options},
          path_{options.file == "-" ? "/dev/stdin" : options.file},
          reader_{capture_file::Reader::open(path_)} {
        std::error_code no_file;
        file_bytes_ = std::filesystem::file_size(path_, no_file);
        if (no_file && options.loops != 1)
            throw Error{ESPIPE, format("{} can be read only once", options.file), "give a file, or leave --loop out"};
        if (no_file) file_bytes_ = 0;
    }

    /// Moves to the next frame. False at the end.
    bool advance() {
        if (frame) planned += rate && !rate->is_max() ? 1 / rate->frames_per_second(size_of(frame->bytes.size())) : 0;
        while (!read() && reader_->problem() == nullptr && in_this_loop_ != 0 && ++loops_done_ != options_.loops) {
            // From one loop to the next is as long as the mean gap.
            if (!rate && in_this_loop_ > 1) planned += (planned - loop_start_) / (in_this_loop_ - 1);
            loop_start_ = planned;
            in_this_loop_ = 0;
            reader_ = capture_file::Reader::open(path_);
        }
        if (!frame) return false;
        // Time goes back where captures were merged or a clock was set.
        if (!rate && in_this_loop_ != 0 && frame->nanoseconds > recorded_)
            planned += (frame->nanoseconds - recorded_) / 1e9 / options_.speed;
        recorded_ = frame->nanoseconds;
        ++in_this_loop_;
        cut += frame->bytes.size() < frame->length ? 1 : 0;
        longest = std::max<std::size_t>(longest, frame->bytes.size());
        return true;
    }

    /// Roughly, and from any thread.
    double share_done() const {
        return file_bytes_ == 0 || options_.loops == 0 ? -1 : bytes_read_.get() / (1.0 * file_bytes_ * options_.loops);
    }

    std::vector<Error> failures(const Port& port) const {
        std::vector<Error> all;
        if (reader_->problem() != nullptr)
            all.emplace_back(EIO, format("{} is cut off or damaged: {}", options_.file, reader_->problem()),
                             "give a whole copy");
        if (foreign_ != 0)
            all.emplace_back(ENOTSUP, format("{} frames were left out, as they are not Ethernet", foreign_),
                             "take them out with editcap");
        if (longest > port.mtu() + frame_overhead) {
            all.emplace_back(
                EMSGSIZE, format("the longest frame has {} bytes, more than the MTU of {} allows", longest, port.mtu()),
                format("first run: ip link set {} mtu {}", port.info().interface, longest - sizeof(EthernetHeader)));
        }
        return all;
    }

    std::optional<Rate> rate;
    std::optional<capture_file::Frame> frame;
    double planned = 0;
    std::uint64_t cut = 0;
    std::size_t longest = 0;

private:
    bool read() {
        constexpr unsigned record_header = 16;
        while ((frame = reader_->next())) {
            bytes_read_.add(record_header + frame->bytes.size());
            if (frame->link_type == capture_file::ethernet) return true;
            ++foreign_;
        }
        return false;
    }

    const Options& options_;
    const std::string path_;
    std::unique_ptr<capture_file::Reader> reader_;
    std::uint64_t file_bytes_, loops_done_ = 0, in_this_loop_ = 0, recorded_ = 0, foreign_ = 0;
    double loop_start_ = 0;
    detail::Counter bytes_read_;
};

class Player {
public:
    Player(SendingPort& out, Playlist& playlist, bool timed, bool card_paces)
        : outlet{out.port.tx(0), out.send_clock()},
          out_{out},
          playlist_{playlist},
          timed_{timed},
          card_paces_{card_paces},
          more_{playlist.advance()} {
        start_ = now() + (card_paces ? head_start : 0);
        if (!card_paces) return;
        const PortClock clock = out.port.clock();
        ticks_per_second_ = clock.ticks_per_second;
        start_ticks_ = clock.now + static_cast<std::uint64_t>(head_start * ticks_per_second_);
    }

    bool done() const noexcept { return !more_ && outlet.has_room(); }

    void turn() {
        if (card_paces_ && now() > next_comparison_) follow_card_clock();
        const double horizon = now() - start_ + (card_paces_ ? lead_seconds : 0);
        if (outlet.has_room()) fill(timed_ ? horizon : 0);
        if (outlet.send() == 0 && timed_) rest_for(playlist_.planned - horizon);
    }

    Outlet outlet;
    /// Short frames are padded on the wire.
    std::uint64_t padding = 0;

private:
    // The two clocks drift apart.
    void follow_card_clock() {
        start_ = now() - static_cast<std::int64_t>(out_.port.clock().now - start_ticks_) / ticks_per_second_;
        next_comparison_ = now() + 1;
    }

    void fill(double horizon) {
        unsigned count = 0;
        for (; more_ && count < outlet.room().size() && playlist_.planned <= horizon; ++count) {
            const std::span bytes = playlist_.frame->bytes;
            Packet packet = out_.pool.copy(bytes);
            if (!packet) {
                outlet.reclaim();
                break;
            }
            if (bytes.size() >= sizeof(EthernetHeader)) padding += size_of(bytes.size()) - fcs_bytes - bytes.size();
            const double planned = playlist_.planned;
            if (card_paces_) {
                packet->ol_flags |= tx_flag::at_time;
                packet->timestamp = start_ticks_ + std::llround(planned * ticks_per_second_);
            }
            outlet.room()[count] = packet.release();
            more_ = playlist_.advance();
            if (!timed_ || (more_ && planned < next_mark_)) continue;
            outlet.mark(count, planned);
            next_mark_ = planned + seconds_between_marks;
        }
        outlet.give(count);
    }

    SendingPort& out_;
    Playlist& playlist_;
    const bool timed_, card_paces_;
    bool more_;
    double start_ = 0, next_mark_ = 0, next_comparison_ = 0, ticks_per_second_ = 0;
    std::uint64_t start_ticks_ = 0;
};

}  // namespace

void replay(Eal& eal, Devices& devices, const Options& options, Report& report) {
    Playlist playlist{options};
    const bool timed = !options.rate || !options.rate->is_max();
    SendingPort out{eal, devices, options.port, {1, buffer_size, timed}};
    Port& port = out.port;
    const bool card_paces = timed && has(port.info().tx_offloads, TxOffload::send_on_timestamp);
    if (card_paces) out.config.tx_offloads = TxOffload::send_on_timestamp;
    port.configure(out.config);
    port.start();
    const Link link = wait_for_link(port);
    if (options.rate) playlist.rate = options.rate->on(link);
    if (options.rate) options.rate->frames_per_second(smallest_size, link);

    Outcome outcome{.pacing = !timed ? "none" : card_paces ? "card" : "CPU"};
    const std::string pace = options.rate ? options.rate->text : format("{:g} times the recorded speed", options.speed);
    report.say(format("Replaying {} on {}, {}", detail::printable(options.file), port.info().name,
                      timed ? format("at {}, paced by the {}", pace, outcome.pacing) : "as fast as possible"));
    report.say(sizes_and_rates);
    report.add_port("sender", port, link);
    report.add("file", options.file);
    report.add("speed", options.rate ? Json{} : Json{options.speed});
    report.add("loops", options.loops);
    std::uint64_t padding = 0;
    const auto run = [&](unsigned /*lane*/, const std::stop_token& /*stop*/) {
        const double start = now();
        Player player{out, playlist, timed, card_paces};
        while (!player.done() && !app::interrupted() && !port.removed()) player.turn();
        outcome.cut_short = !player.done() && app::interrupted() && options.loops != 0;
        while (!player.outlet.drain()) rest_for(lead_seconds / 64);
        outcome.seconds = now() - start - (card_paces ? head_start : 0);
        outcome.add(player.outlet.timeline, card_paces ? card_clock_error : cpu_clock_error);
        padding = player.padding;
    };
    app::run_lanes(eal, 1, run, [&] { report.show_progress("replaying", port, playlist.share_done()); });
    port.stop();
    const QueueStats sent = port.stats().tx;
    outcome.sizes = sent.bytes + fcs_bytes * sent.packets + padding;
    outcome.failures = playlist.failures(port);
    if (playlist.cut != 0)
        report.say(format("The capture holds only the start of {} frames, and just that was sent", playlist.cut));
    report.add("frames_cut_in_the_capture", playlist.cut);
    report.conclude(port, outcome);
}

}  // namespace millrace::gen
