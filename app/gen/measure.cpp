// For each frame size, searches for the highest rate at which the device loses no more than it may.
#include "chart.hpp"
#include "commands.hpp"
#include "common/interrupt.hpp"
#include "common/words.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr double usual_seconds = 10;
// The search ends when the rates that passed and failed are this close.
constexpr double resolution = 0.005;
// A shorter trial could pass by luck.
constexpr double fewest_frames = 200;
constexpr unsigned attempts_at_a_rate = 3;
// For a port that does not tell its speed.
constexpr double fastest_link = 800e9;

class Search {
public:
    Search(Tester& tester, const Options& options, Report& report, unsigned size)
        : tester_{tester},
          options_{options},
          report_{report},
          seconds_{options.seconds.value_or(usual_seconds)},
          finding_{size, {}, "link"} {
        const unsigned megabits = std::min(tester.link.megabits, tester.receiver_link.megabits);
        high_ = (megabits != 0 ? megabits * 1e6 : fastest_link) / bits_on_wire(size);
        const double asked = options.rate.value_or(Rate{}).on(tester.link).frames_per_second(size);
        if (asked != 0 && asked < high_) std::tie(high_, finding_.limit) = std::pair{asked, "--rate"};
    }

    Finding run() {
        tester_.probe(finding_.size);
        for (double rate = high_; !app::interrupted(); rate = next_rate()) {
            attempt(rate);
            if (app::interrupted()) break;
            if (high_ <= low_ * (1 + resolution) || (low_ == 0 && high_ * seconds_ < 2 * fewest_frames))
                return finding_;
        }
        finding_.limit = "interrupt";
        return finding_;
    }

private:
    bool passes(const Trial& trial) const { return trial.failed() <= options_.loss * trial.sent; }

    // A rate that was far from reached is beyond the sender. One that was nearly reached may have met a passing delay.
    void attempt(double rate) {
        for (unsigned attempts = 1;; ++attempts) {
            const Trial trial = tester_.run(finding_.size, rate, seconds_);
            if (app::interrupted()) return;
            finding_.trials.push_back(trial);
            report_.say(describe(trial));
            if (trial.rate_reached || trial.offered < rate / 2 || attempts == attempts_at_a_rate)
                return learn_from(trial);
        }
    }

    // Frames that went in bursts, because the rate was not reached, say nothing against the device.
    void learn_from(const Trial& trial) {
        if (!trial.rate_reached) {
            high_ = std::min(trial.offered, trial.asked / (1 + resolution));
            finding_.limit = trial.paused ? "pause frames" : "sender";
        } else if (!passes(trial)) {
            high_ = trial.asked;
            finding_.limit = "device";
        }
        if (!passes(trial)) return;
        low_ = std::max(low_, trial.rate_reached ? trial.asked : high_);
        if (!finding_.best || trial.offered > finding_.best->offered) finding_.best = trial;
    }

    // Halving alone takes some twenty trials from a fast link down to a slow device. What that forwarded while it was
    // overloaded is a better guess, and from a guess that passes, the steps up start small.
    double next_rate() {
        const Trial& last = finding_.trials.back();
        const double middle = (low_ + high_) / 2;
        if (passes(last)) return std::min(middle, low_ * (1 + (step_ *= 4)));
        const double guess = last.offered * (last.sent - last.failed()) / std::max<double>(last.sent, 1) /
                             (1 - options_.loss) * (1 - resolution / 2);
        const bool is_worth_a_try = guess > low_ * (1 + resolution / 2) && (guess < middle || near_guesses_-- > 0);
        step_ = is_worth_a_try ? resolution / 4.01 : step_;
        return std::max(is_worth_a_try ? std::min(guess, high_ / (1 + resolution / 2)) : middle,
                        std::min(middle, fewest_frames / seconds_));
    }

    std::string describe(const Trial& trial) const {
        std::string counts;
        for (const auto& [count, words] : {std::pair{trial.lost, "lost"},
                                           {trial.corrupt, "corrupt"},
                                           {trial.reordered, "reordered"},
                                           {trial.repeated, "repeated"},
                                           {trial.missed_by_us, "missed by our own receiver"}}) {
            if (count != 0) counts += format(", {} {}", count, words);
        }
        return format("  {:>5} bytes at {:>11}, paced by the {}: {} sent{}: {}{}", trial.size,
                      app::with_prefix(trial.asked, "pps"), trial.card_paces ? "card" : "CPU", trial.sent, counts,
                      passes(trial) ? "passed" : "failed",
                      trial.rate_reached ? "" : format(", but at only {}", app::with_prefix(trial.offered, "pps")));
    }

    Tester& tester_;
    const Options& options_;
    Report& report_;
    const double seconds_;
    Finding finding_;
    double low_ = 0, high_ = 0, step_ = 1;
    int near_guesses_ = 3;
};

Json to_json(const Trial& trial) {
    const auto& latency = trial.latency;
    return Json::object({{"asked_frames_per_second", trial.asked},
                         {"frames_per_second", trial.offered},
                         {"bits_per_second", trial.offered * bits_on_wire(trial.size)},
                         {"rate_reached", trial.rate_reached},
                         {"paced_by", trial.card_paces ? "card" : "CPU"},
                         {"sent", trial.sent},
                         {"good", trial.good},
                         {"lost", trial.lost},
                         {"corrupt", trial.corrupt},
                         {"reordered", trial.reordered},
                         {"repeated", trial.repeated},
                         {"missed_by_our_receiver", trial.missed_by_us},
                         {"latency_seconds", !latency ? Json{}
                                                      : Json::object({{"samples", latency->samples},
                                                                      {"least", latency->least},
                                                                      {"median", latency->median},
                                                                      {"99%", latency->percentile_99},
                                                                      {"99.9%", latency->percentile_99_9},
                                                                      {"most", latency->most}})}});
}

Json to_json(const Finding& finding) {
    std::vector<Json> trials(finding.trials.size());
    std::ranges::transform(finding.trials, trials.begin(), [](const Trial& trial) { return to_json(trial); });
    return Json::object({{"size", finding.size},
                         {"throughput", finding.best ? to_json(*finding.best) : Json{}},
                         {"limited_by", finding.limit},
                         {"trials", Json::list(trials)}});
}

void say_tables(std::span<const Finding> findings, const Tester& tester, Report& report) {
    report.say(format("\n{:>6} {:>12} {:>12} {:>7} {:>7} {:>9} {:>8}  Limit", "Size", "Frames", "Bits", "Lost",
                      "Corrupt", "Reordered", "Repeated"));
    for (const auto& [size, best, limit, trials] : findings) {
        if (!best) report.say(format("{:>6} {:>12} {:47}  {}", size, "none", "", limit));
        if (!best) continue;
        report.say(format("{:>6} {:>12} {:>12} {:>7} {:>7} {:>9} {:>8}  {}", size,
                          app::with_prefix(best->offered, "pps"),
                          app::with_prefix(best->offered * bits_on_wire(size), "bps"), best->lost, best->corrupt,
                          best->reordered, best->repeated, limit));
    }
    if (const char* const reason = tester.lack_of_clock())
        return report.say(format("\nLatency was not measured: {}", reason));
    report.say(format("\n{:>6} {:>12} {:>12} {:>12} {:>12} {:>12}  Latency", "Size", "Least", "Median", "99%", "99.9%",
                      "Most"));
    for (const Finding& finding : findings) {
        if (!finding.best || !finding.best->latency) continue;
        const Latency& latency = *finding.best->latency;
        std::string line = format("{:>6}", finding.size);
        for (const double seconds :
             {latency.least, latency.median, latency.percentile_99, latency.percentile_99_9, latency.most})
            line += format(" {:>12}", app::as_duration(seconds));
        report.say(line);
    }
}

std::optional<Error> shortfall_of(const Finding& finding) {
    if (finding.limit == "interrupt") return Error{EINTR, "it was interrupted before the end"};
    if (!finding.best)
        return Error{EIO, format("at {} bytes, no rate passed", finding.size),
                     "allow some --loss, or give more --seconds to try lower rates"};
    if (finding.limit != "sender" && finding.limit != "pause frames") return std::nullopt;
    return Error{ETIME, format("at {} bytes a higher rate was not reached, so the device may be faster", finding.size),
                 finding.limit == "sender" ? "give more lcores with -l, on CPUs of their own"
                                           : "turn the device's pause frames off"};
}

}  // namespace

void measure(Eal& eal, Devices& devices, const Options& options, Report& report) {
    Tester tester{eal, devices, options, report};
    const DeviceInfo& card = tester.sender().info();
    const std::string terms =
        format("trials of {:g} s, {:g}% loss allowed", options.seconds.value_or(usual_seconds), 100 * options.loss);
    report.say(format("Measuring from {} to {}, in {}: {}", card.name, tester.receiver().info().name, terms,
                      describe(tester.addresses)));
    report.say(sizes_and_rates);
    report.add_port("sender", tester.sender(), tester.link);
    report.add_port("receiver", tester.receiver(), tester.receiver_link);
    report.add("addresses", to_json(tester.addresses));
    report.add("lcores", eal.worker_count());
    report.add("trial_seconds", options.seconds.value_or(usual_seconds));
    report.add("allowed_loss_percent", 100 * options.loss);
    std::vector<Finding> findings;
    std::vector<Json> results;
    std::vector<Error> failures;
    try {
        for (const unsigned size : options.sizes) {
            results.push_back(to_json(findings.emplace_back(Search{tester, options, report, size}.run())));
            if (const auto shortfall = shortfall_of(findings.back())) failures.push_back(*shortfall);
            if (findings.back().limit == "interrupt") break;
        }
    } catch (const Error& error) {
        failures.push_back(error);
    }
    if (!findings.empty()) say_tables(findings, tester, report);
    report.add("results", Json::list(results));
    report.finish(failures,
                  draw_chart(findings, format("From a {}, firmware {}; {}", card.model, card.firmware, terms)));
}

}  // namespace millrace::gen
