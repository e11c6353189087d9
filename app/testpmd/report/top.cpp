#include "report/top.hpp"

#include <sys/ioctl.h>
#include <termios.h>

#include <cmath>

#include "output.hpp"
#include "report/losses.hpp"
#include "report/statistics.hpp"

namespace millrace::testpmd {

namespace {

using Lines = std::vector<std::string>;

constexpr unsigned columns_beside_bar = 46;
constexpr std::chrono::milliseconds first_period{100};

struct Snapshot {
    explicit Snapshot(Testpmd& testpmd) {
        for (const TestPort* port : testpmd.ports.all()) {
            ports[port->id()] = port->stats();
            for (const auto& list : {losses_of(*port), losses_of(testpmd.forwarding, port->id())}) {
                for (const auto& [name, value] : list) losses[format("port {:<2} {}", port->id(), name)] = value;
            }
        }
        if (!testpmd.forwarding.running()) return;
        for (const Forwarding::Core& core : testpmd.forwarding.cores()) busy[core.lcore] = core.busy.get();
    }

    std::uint64_t tick = ticks();
    std::map<unsigned, PortStats> ports;
    std::map<unsigned, std::uint64_t> busy;
    std::map<std::string, std::uint64_t> losses;
};

std::string with_prefix(double number) {
    const char* prefix = " kMGT";
    for (; number >= 1000 && prefix[1] != 0; number /= 1000) ++prefix;
    return format("{:6.2f} {}", number, *prefix);
}

/// What happened between two snapshots.
class Frame {
public:
    Frame(const Snapshot& before, const Snapshot& now, unsigned columns)
        : before_{before}, now_{now}, bar_width_{std::clamp(columns, 56U, 106U) - columns_beside_bar} {}

    Lines cores() const {
        Lines lines{now_.busy.empty() ? "Core load: no core is forwarding" : "Core load"};
        for (const auto& [lcore, busy] : now_.busy) {
            const double load = std::min(per_second(busy, before_.busy.at(lcore)) / ticks_per_second(), 1.0);
            lines.push_back(format("  lcore {:<10} {} {:5.1f}% busy", lcore, bar(load), 100 * load));
        }
        return lines;
    }

    Lines drops() const {
        Lines lines{now_.losses.empty() ? "Drops: none" : "Drops"};
        for (const auto& [name, count] : now_.losses) {
            const double rate = per_second(count, before_.losses.contains(name) ? before_.losses.at(name) : 0);
            lines.push_back(format("  {:<40} {}pps {:>14} in all", name, with_prefix(rate), count));
        }
        return lines;
    }

    Lines queues() const {
        std::vector<std::tuple<std::string, double, double>> rows;
        double fastest = 1;
        for (const auto& [id, stats] : now_.ports) {
            for (const auto& [way, member] : {std::pair{"rx", &PortStats::rx_queues}, {"tx", &PortStats::tx_queues}}) {
                for (std::size_t i = 0; i < (stats.*member).size(); ++i) {
                    const QueueStats &now = (stats.*member)[i], &before = (before_.ports.at(id).*member)[i];
                    const double packets = per_second(now.packets, before.packets);
                    rows.emplace_back(format("port {} {} {}", id, way, i), packets,
                                      per_second(now.bytes, before.bytes));
                    fastest = std::max(fastest, packets);
                }
            }
        }
        Lines lines{"Queues"};
        for (const auto& [name, packets, bytes] : rows) {
            lines.push_back(format("  {:<16} {} {}pps {}bps", name, bar(packets / fastest), with_prefix(packets),
                                   with_prefix(8 * bytes)));
        }
        return lines;
    }

private:
    double per_second(std::uint64_t now, std::uint64_t before) const {
        return static_cast<double>(rise(now, before)) * ticks_per_second() /
               static_cast<double>(now_.tick - before_.tick);
    }
    std::string bar(double share) const {
        return format("[{:<{}}]", std::string(std::ceil(share * bar_width_), '#'), bar_width_);
    }

    const Snapshot& before_;
    const Snapshot& now_;
    unsigned bar_width_;
};

/// The queues come last, as they are what a small screen cuts off.
Lines lines_of(const Forwarding& forwarding, const Frame& frame) {
    Lines lines{forwarding.running() ? format("{} packet forwarding", forwarding.mode().name)
                                     : "Forwarding is stopped"};
    for (const Lines& part : {frame.cores(), frame.drops(), frame.queues()}) {
        lines.emplace_back();
        lines.insert(lines.end(), part.begin(), part.end());
    }
    return lines;
}

/// The terminal's second screen, with keys read one at a time. Ctrl-C is a key here.
class Screen {
public:
    Screen() {
        tcgetattr(STDIN_FILENO, &saved_);
        termios raw = saved_;
        raw.c_lflag &= ~(ICANON | ECHO | ISIG);
        raw.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
        write_text("\033[?1049h\033[?25l");
    }
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen() {
        write_text("\033[?25h\033[?1049l");
        tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
    }

    static winsize size() {
        winsize size{};
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
        return size.ws_row < 3 || size.ws_col == 0 ? winsize{24, 80} : size;
    }

    static void draw(const Lines& lines) {
        const winsize room = size();
        const std::size_t shown = std::min<std::size_t>(lines.size(), room.ws_row - 1);
        std::string text = "\033[H";
        for (std::size_t i = 0; i < shown; ++i) text += "\033[K" + lines[i].substr(0, room.ws_col) + "\n";
        text += "\033[J\033[7m q: back to the prompt ";
        if (shown < lines.size()) text += format("({} more lines do not fit) ", lines.size() - shown);
        write_text(text + "\033[m");
    }

private:
    termios saved_{};
};

/// False if a key or a signal ends the display first.
bool keep_watching(Input& input, Clock::time_point until) {
    while (const auto key = input.read(until)) {
        if (std::string_view{"qQ\n\r\x03\x04"}.find(*key) != std::string_view::npos) return false;
    }
    return !input.ended() && !input.signalled();
}

void watch(Testpmd& testpmd, Clock::duration period) {
    Snapshot before{testpmd};
    if (!on_terminal()) {
        testpmd.input.sleep_until(Clock::now() + period);
        const Snapshot now{testpmd};
        for (const std::string& line : lines_of(testpmd.forwarding, {before, now, 80})) print("{}", line);
        return;
    }
    const Screen screen;
    for (Clock::duration pause = first_period; keep_watching(testpmd.input, Clock::now() + pause); pause = period) {
        Snapshot now{testpmd};
        Screen::draw(lines_of(testpmd.forwarding, {before, now, Screen::size().ws_col}));
        before = std::move(now);
    }
}

}  // namespace

void run_top(Testpmd& testpmd, Clock::duration period) {
    if (!testpmd.options.report.json) testpmd.input.around_report = [](const auto& /*skipped*/) {};
    testpmd.forwarding.measure_load(true);
    watch(testpmd, period);
    testpmd.forwarding.measure_load(false);
    testpmd.input.around_report = nullptr;
}

}  // namespace millrace::testpmd
