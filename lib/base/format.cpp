#include <millrace/detail/format.hpp>

#include <fmt/args.h>
#include <fmt/format.h>

namespace millrace::detail {

std::string format_erased(const char* pattern, std::initializer_list<FormatArgument> arguments) {
    using Kind = FormatArgument::Kind;
    fmt::dynamic_format_arg_store<fmt::format_context> store;
    for (const FormatArgument& argument : arguments) {
        switch (argument.kind) {
            case Kind::signed_number: store.push_back(static_cast<std::int64_t>(argument.number)); break;
            case Kind::unsigned_number: store.push_back(argument.number); break;
            case Kind::real: store.push_back(argument.real); break;
            case Kind::text: store.push_back(argument.text); break;
            case Kind::pointer: store.push_back(reinterpret_cast<const void*>(argument.number)); break;
        }
    }
    return fmt::vformat(pattern, store);
}

}  // namespace millrace::detail
