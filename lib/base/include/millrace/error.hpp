// The one exception of the control path. The data path never throws: it returns counts.
#pragma once

#include <string>
#include <system_error>

#include <millrace/detail/format.hpp>

#pragma GCC visibility push(default)
namespace millrace {

class Error : public std::system_error {
public:
    /// `number` is an errno value. Both texts are lower-case clauses with no full stop.
    Error(int number, const std::string& cause, const std::string& remedy = {});

    /// For a call that failed with `number`: the cause is "<operation>: <the system's words>".
    static Error from_errno(int number, const std::string& operation, const std::string& remedy = {});

    /// "<cause>; <remedy>"
    const char* what() const noexcept override { return message_.what(); }
    std::string cause() const;
    std::string remedy() const;

private:
    std::runtime_error message_;  // a string that is copied without throwing
    std::size_t cause_length_;
};

}  // namespace millrace
#pragma GCC visibility pop
