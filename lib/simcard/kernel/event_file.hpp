// File descriptors on which the kernel hands events to the program.
#pragma once

#include <sys/types.h>

#include <millrace/detail/file_descriptor.hpp>

#include "engine/event_queue.hpp"

namespace simcard {

/// Tells an open file from all others, whatever its number and however it is duplicated. 0 if `fd` is not open.
ino_t file_identity(int fd);

/// Whether the other end of a pipe or socket pair has been closed everywhere.
bool has_hung_up(int fd);

/// A packet socket pair, so that each read gives one event.
class EventFile {
public:
    enum class Type : std::uint8_t { async, completion, devx, devx_without_data };

    explicit EventFile(Type file_type);
    void post(Bytes event) const;
    /// Takes back the unread events that start with `cookie`, and returns how many they were.
    unsigned withdraw(std::uint64_t cookie) const;
    bool is_closed() const { return has_hung_up(card_end_.get()); }

    const Type type;
    int program_end = -1;  // the program owns it
    ino_t identity = 0;

private:
    millrace::detail::FileDescriptor card_end_;
};

struct Subscriber {
    std::shared_ptr<EventFile> file;  // or else an eventfd:
    std::shared_ptr<millrace::detail::FileDescriptor> counter;
    std::uint64_t cookie = 0;
    bool errors = false;  // of a CQ, instead of its completions

    /// Passes the event on, in the form that the channel takes.
    void tell(const Event& event) const;
};

}  // namespace simcard
