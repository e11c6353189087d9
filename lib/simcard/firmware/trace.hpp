// --trace: one line of JSON for each request.
#pragma once

#include "firmware/commands.hpp"

namespace simcard {

/// Collects what one request said, and writes its line. Costs nothing without --trace.
class Trace {
public:
    Trace(const Port& port, std::string_view request);

    void rename(std::string_view request) { request_ = request; }
    const std::string& request() const { return request_; }
    /// Zeros are left out.
    void field(std::string_view name, std::uint64_t value);
    void field(std::string_view name, Bytes value);
    /// Names the request after a firmware command, and decodes its fields.
    void command(Bytes in);
    void created(const Object& object);
    /// `refusal` is null after a success.
    void finish(const Refusal* refusal) const;

private:
    const Port& port_;
    const bool enabled_;
    std::string request_, fields_, result_;
};

}  // namespace simcard
