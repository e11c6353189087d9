#include "rate.hpp"

#include <strings.h>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

#include "common/words.hpp"
#include "wire.hpp"

namespace millrace::gen {

Rate Rate::parse(std::string_view text) {
    Rate rate{std::string{text},
              detail::to_prefixed(text, "pps").value_or(detail::to_prefixed(text, "fps").value_or(0)),
              detail::to_bit_rate(text).value_or(0), detail::to_quantity(text, {{"%", 0.01}}).value_or(0)};
    const bool in_range =
        rate.share <= 1 && (rate.frames == 0 || rate.frames >= 0.001) && (rate.bits == 0 || rate.bits >= 1);
    if (rate.is_max() ? strcasecmp(rate.text.c_str(), "max") == 0 : in_range) return rate;
    throw Error{EINVAL, format("--rate cannot be '{}'", text),
                "give frames like 10Mpps, bits (not bytes) like 25Gbps, a share of the link up to 100%, or max"};
}

Rate Rate::on(const Link& link) const {
    if (share == 0) return *this;
    if (link.megabits != 0) return {.text = text, .bits = share * link.megabits * 1e6};
    throw Error{EINVAL, format("--rate {} needs the link's speed, which the port does not tell", text),
                "give pps or bps"};
}

double Rate::frames_per_second(double size) const noexcept { return frames + bits / bits_on_wire(size); }

double Rate::frames_per_second(double size, const Link& link) const {
    constexpr double rounding = 1.001;
    const double wanted = on(link).frames_per_second(size), most = link.megabits * 1e6 / bits_on_wire(size);
    if (most == 0 || wanted <= most) return wanted;
    if (wanted <= most * rounding) return most;
    throw Error{ERANGE,
                format("--rate {} is more than the link's {}, which is {} of {:.0f} bytes", text,
                       app::with_prefix(link.megabits * 1e6, "bps"), app::with_prefix(most, "pps"), size),
                "give 100% or less"};
}

}  // namespace millrace::gen
