// The wires that lead out of the card: capture files, TAP devices and other interfaces.
#pragma once

#include <functional>
#include <memory>

#include "host.hpp"
#include "options.hpp"

namespace simcard {

/// A failure that loses frames for good is thrown as an Error.
class Wire {
public:
    virtual ~Wire() = default;
    /// To poll for frames; -1 for a wire whose frames are simply there.
    virtual int descriptor() const { return -1; }
    /// The next frame, which lasts until the next call; nothing if there is none now.
    virtual std::optional<Bytes> read() = 0;
    /// False if the frame was lost.
    virtual bool write(Bytes frame, std::int64_t time) = 0;
    virtual void flush() {}
};

/// Sets the port up for its wire. Null for a wire that stays inside the card.
std::unique_ptr<Wire> connect(Port& port, const WireChoice& choice);
std::unique_ptr<Wire> tap_wire(FileDescriptor tap);

}  // namespace simcard
