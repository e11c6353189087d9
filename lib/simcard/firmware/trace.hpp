// --trace: one line of JSON for each request.
#pragma once

#include "firmware/firmware.hpp"

namespace simcard {

/// Collects what one request said, and writes its line. Costs nothing without --trace.
class Trace {
public:
    /// The line starts with who asked, such as "pid" and its number.
    Trace(const Port& port, std::string_view asker, unsigned asker_number);

    void rename(std::string_view request) { request_ = request; }
    const std::string& request() const { return request_; }
    /// Zeros are left out.
    void field(std::string_view name, std::uint64_t value);
    void field(std::string_view name, Bytes value);
    /// Names the request after a firmware command, and decodes its fields.
    void command(Bytes in);
    void created(std::uint32_t number);
    /// `refusal` is null after a success.
    void finish(const Refusal* refusal) const;

private:
    const Port& port_;
    const bool enabled_;
    std::string_view asker_;
    unsigned asker_number_;
    std::string request_, fields_, result_;
};

}  // namespace simcard
