// Refuses each request of an operation in turn, and judges what comes of it.
#pragma once

#include <millrace/millrace.hpp>

#include "refusals.hpp"
#include "support/unit.hpp"

namespace refusals {

using Action = std::function<void()>;
/// Puts in words all that can be seen of the product, such as where frames arrive.
using Observer = std::function<std::string()>;

/// How an action reports the failure of a C function, whose words are in the log unless they are here.
struct Returned {
    int error;
    const char* message = "";
};

/// The Eal whose memory counts as held, while there is one.
inline const millrace::Eal* watched_eal = nullptr;
/// What the product advises when it could not finish or undo a step.
inline Action restart = [] {};

class Sweep {
public:
    Sweep(const char* name, Action act, Action undo, Observer observe)
        : name_{name}, act_{std::move(act)}, undo_{std::move(undo)}, observe_{std::move(observe)} {}

    /// For the kinds that the variable REFUSE lists, or all: first one request, then that one and all later ones.
    void run() {
        before_ = observe_();
        act_();
        after_ = observe_();
        undo_();
        require(before_ != after_, "the action does not show");
        require_seen(before_, "it cannot be undone");
        const char* const chosen = std::getenv("REFUSE");
        for (unsigned kind = 0; kind < std::size(kind_names); ++kind) {
            if (chosen != nullptr && std::strstr(chosen, kind_names[kind]) == nullptr) continue;
            for (const bool lasting : {false, true}) {
                // A kernel that refuses every call refuses to take things back too.
                if (lasting && static_cast<Kind>(kind) == Kind::kernel) continue;
                unsigned refused = 0;
                for (plan_ = {static_cast<Kind>(kind), 1, lasting}; attempt_without_leak(); ++refused)
                    plan_.request = outcome_.request + 1;
                if (!lasting) std::printf("\n%s: %u of kind %s", name_, refused, kind_names[kind]);
            }
        }
        std::printf("\n");
    }

private:
    using Holdings = std::map<std::string, std::int64_t>;
    static constexpr const char* kind_names[] = {"command", "registration", "eal", "heap", "kernel"};

    static Holdings held() {
        Holdings all = holdings();
        all["EAL memory"] = watched_eal != nullptr ? watched_eal->memory_in_use() : 0;
        return all;
    }

    // False once the action makes fewer requests than the plan waits for.
    bool attempt_without_leak() {
        if (plan_.kind == Kind::heap) return attempt_without_crash();
        // The heap also grows when something is first used, and for a moment on the port's thread. A leak repeats.
        for (unsigned growths = 0; growths < 4; ++growths) {
            const std::int64_t heap = heap_in_use();
            attempt();
            std::string{}.swap(said_);
            std::string{}.swap(log_);
            if (heap_in_use() <= heap) return outcome_.request != 0;
        }
        require(false, "heap memory leaks");
        return outcome_.request != 0;
    }

    // With no heap, nothing is promised but an exception. So it is run once more, to know where things stand.
    bool attempt_without_crash() {
        if (try_action()) act_();
        restart();
        undo_();
        return outcome_.request != 0;
    }

    void attempt() {
        const Holdings at_first = held();
        const bool failed = try_action();
        // What cannot be undone, or cannot be refused as a close cannot, may be left half done if the log says so.
        const bool admitted = log_.find(" until ") != std::string::npos || log_.find("was lost") != std::string::npos;
        if (!admitted)
            require_seen(failed ? before_ : after_,
                         failed ? "it failed, yet changed something" : "it failed in silence");
        if (failed && !admitted) require_no_more_than(at_first, "the failure");
        if (failed) require_retry();
        if (admitted && !failed) restart();
        undo_();
        require_seen(before_, "it cannot be undone");
        require_no_more_than(at_first, "undoing it");
    }

    // True if it failed.
    bool try_action() {
        std::exception_ptr failure;
        log_ = unit::captured_stderr([&] {
            begin(plan_);
            try {
                act_();
            } catch (...) {
                failure = std::current_exception();
            }
            outcome_ = end();
        });
        if (failure) require_clear(failure);
        return failure != nullptr;
    }

    void require_clear(const std::exception_ptr& failure) {
        int error = ENOMEM;
        try {
            std::rethrow_exception(failure);
        } catch (const millrace::Error& thrown) {
            error = thrown.code().value();
            said_ = thrown.what();
        } catch (const Returned& returned) {
            error = returned.error;
            said_ = log_ + returned.message;
        } catch (const std::bad_alloc&) {
            said_ = "out of memory";
        }
        require(outcome_.request != 0, "it failed with nothing refused");
        require(error > 0 && (outcome_.error == 0 || error == outcome_.error), "the error is not the true one");
        const bool has_cure = said_.find("; ") != std::string::npos;
        require(has_cure || (plan_.kind == Kind::heap && said_.find("out of memory") != std::string::npos),
                "the error names no cure");
    }

    void require_retry() {
        try {
            act_();
        } catch (const std::exception& error) {
            require(false, millrace::format("the retry failed: {}", error.what()));
        } catch (const Returned&) {
            require(false, "the retry failed");
        }
        require_seen(after_, "the retry has another result");
    }

    void require_seen(const std::string& wanted, const char* complaint) {
        const std::string seen = observe_();
        if (seen != wanted) require(false, millrace::format("{}:\n  {}\ninstead of\n  {}", complaint, seen, wanted));
    }

    void require_no_more_than(const Holdings& earlier, const char* when) {
        for (const auto& [what, count] : held()) {
            // rdma-core hides a refusal to take back a doorbell page, which then goes with its context.
            if (count <= earlier.at(what) || (what == "uar" && plan_.kind == Kind::kernel)) continue;
            require(false, millrace::format("{} leaks {}: {} after {}", when, what, count, earlier.at(what)));
        }
    }

    void require(bool condition, std::string_view complaint) const {
        if (condition) return CHECK(condition);
        const std::string text = millrace::format(
            "{}, with {} {}{} refused: {}\n  error: {}\n  log: {}{}", name_, kind_names[static_cast<int>(plan_.kind)],
            outcome_.request, plan_.lasting ? " and all later" : "", complaint, said_, log_, last_calls());
        unit::check(false, text.c_str(), __FILE__, __LINE__);
    }

    const char* name_;
    Action act_, undo_;
    Observer observe_;
    std::string before_, after_, said_, log_;
    Plan plan_{};
    Outcome outcome_;
};

/// Sweeps the action, and then its undoing. Afterwards it is done.
inline void sweep_both_ways(const char* name, const Action& act, const char* undoing, const Action& undo,
                            const Observer& observe) {
    Sweep{name, act, undo, observe}.run();
    act();
    Sweep{undoing, undo, act, observe}.run();
}

}  // namespace refusals
