// Firmware objects, and the ways in which the card objects.
#pragma once

#include <map>
#include <memory>

#include <millrace/detail/format.hpp>

#include "board/board.hpp"
#include "prm/steering.hpp"

namespace simcard {

namespace prm = millrace::prm;
using millrace::format;

/// Thrown for a request that the kernel or the firmware turns down.
struct Refusal {
    int error;
    std::string reason;
    prm::Status status = prm::Status::ok;
    std::uint32_t syndrome = 0;
};

/// Firmware does not publish its syndromes. Ours are as opaque: a digest of the rule that was broken.
std::uint32_t syndrome_for(std::string_view rule);

template <typename Pattern, typename... Arguments>
void firmware_requires(bool condition, prm::Status status, const Pattern& rule, const Arguments&... arguments) {
    if (!condition) throw Refusal{EREMOTEIO, format(rule, arguments...), status, syndrome_for(rule)};
}

template <typename Pattern, typename... Arguments>
void check_parameter(bool condition, const Pattern& rule, const Arguments&... arguments) {
    firmware_requires(condition, prm::Status::bad_parameter, rule, arguments...);
}

/// For what real hardware punishes in silence. It makes the launcher's exit status non-zero.
void report_violation(const Port& port, std::string_view explanation);
/// For refused requests and error completions, which the program is told of and may expect.
void note_refusal(const Port& port, std::string_view explanation);

class Function;

/// Who is creating an object: a context (`uid`) on a function.
struct Owner {
    Function& function;
    std::uint32_t uid;
};

/// An object holds those that it refers to by shared_ptr. So "still in use" is a use count above one, and a reset frees
/// everything in a safe order.
class Object : public std::enable_shared_from_this<Object> {
public:
    Object(Owner owner, Kind object_kind);
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;
    virtual ~Object();

    std::string name() const;
    Port& port() const;
    /// Parts that are no objects themselves, and must go first.
    virtual bool holds_anything() const { return false; }

    Function& function;
    const Kind kind;
    const std::uint32_t uid;
    const std::uint32_t number;
    /// The context that it was created with, which queries return with the live fields brought up to date.
    std::vector<std::uint8_t> context;
    /// Keeps it from its create command to its destroy command.
    std::shared_ptr<Object> self;
};

template <Kind K>
struct ObjectOf : Object {
    static constexpr Kind object_kind = K;
    explicit ObjectOf(Owner owner) : Object{owner, K} {}
};

using TransportDomain = ObjectOf<Kind::transport_domain>;

/// A user context (UCTX). Its number is the `uid` of its commands.
struct UserContext : ObjectOf<Kind::context> {
    using ObjectOf::ObjectOf;
    bool may_send_raw = false;
};

struct ProtectionDomain : ObjectOf<Kind::pd> {
    using ObjectOf::ObjectOf;
    /// Only the kernel's own domains get a key to physical memory.
    bool is_kernels = false;
};

struct Uar : ObjectOf<Kind::uar> {
    using ObjectOf::ObjectOf;
    static constexpr unsigned first_register = 0x800, register_size = 256;
};

struct Tis : ObjectOf<Kind::tis> {
    using ObjectOf::ObjectOf;
    std::shared_ptr<TransportDomain> domain;
    /// In a LAG: the member to send on, from 1, or 0 for any. A strict one keeps to its function's own port.
    unsigned affinity = 0;
    bool strict_affinity = false;
};

struct QueueCounter : ObjectOf<Kind::queue_counter> {
    using ObjectOf::ObjectOf;
    std::uint32_t out_of_buffer = 0;
};

/// One counter, or a bulk whose ids follow on from its number.
struct FlowCounters : ObjectOf<Kind::flow_counter> {
    static constexpr unsigned numbers_apart = 1024;
    struct Count {
        std::uint64_t packets = 0, octets = 0;
    };

    FlowCounters(Owner owner, unsigned size) : ObjectOf{owner}, counts(size) {}
    std::vector<Count> counts;
};

}  // namespace simcard
