#include "chart.hpp"

#include <cmath>

#include "common/words.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr double left_edge = 90, panel_height = 200, least_width = 640, least_slot = 76;
constexpr const char *dark = "#1f6fb2", *light = "#a9c9e6", *faint = "#d5d9de";

class Drawing {
public:
    explicit Drawing(std::size_t sizes)
        : slot_{std::max(least_slot, least_width / std::max<std::size_t>(sizes, 1))},
          width_{slot_ * std::max<std::size_t>(sizes, 1)} {}

    void text(double x, double y, std::string_view words, const char* style = "text-anchor=\"middle\"") {
        std::string escaped;
        for (const char letter : words)
            escaped += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string{letter};
        shapes_ += format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, style, escaped);
    }

    /// Draws the axes of a panel, whose scale then holds for bar() and label().
    void panel(double top, std::string_view title, double highest, const std::function<std::string(double)>& in_words) {
        text(12, top - 30, title, "font-weight=\"bold\"");
        const double decade = std::pow(10, std::floor(std::log10(highest / 5)));
        const double step = decade * (highest <= 10 * decade ? 2 : highest <= 25 * decade ? 5 : 10);
        const int steps = std::ceil(highest / step - 1e-9);
        bottom_ = top + panel_height;
        scale_ = panel_height / (steps * step);
        for (int i = 0; i <= steps; ++i) {
            box(left_edge, y_of(i * step), width_, 1, faint);
            text(left_edge - 8, y_of(i * step) + 4, i == 0 ? "0" : in_words(i * step), "text-anchor=\"end\"");
        }
    }

    void bar(std::size_t place, double from, double to, double width, const char* colour) {
        box(x_of(place) - width / 2, y_of(to), width, std::max(y_of(from) - y_of(to), 2.0), colour);
    }
    void label(std::size_t place, double value, std::string_view words, double above = 6) {
        text(x_of(place), y_of(value) - above, words);
    }

    std::string finish() const {
        return format(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{:.0f}\" height=\"{:.0f}\" font-family=\"sans-serif\" "
            "font-size=\"12\" fill=\"#1c2128\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
            left_edge + width_ + 20, bottom_ + 36, shapes_);
    }

private:
    double x_of(std::size_t place) const { return left_edge + (place + 0.5) * slot_; }
    double y_of(double value) const { return bottom_ - std::max(value, 0.0) * scale_; }
    void box(double x, double y, double width, double height, const char* colour) {
        shapes_ += format("<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\" fill=\"{}\"/>\n", x, y,
                          width, height, colour);
    }

    const double slot_, width_;
    double bottom_ = 0, scale_ = 0;
    std::string shapes_;
};

}  // namespace

std::string draw_chart(std::span<const Finding> findings, const std::string& subtitle) {
    const auto bits_of = [](const Finding& each) {
        return each.best ? each.best->offered * bits_on_wire(each.size) : 0;
    };
    double fastest = 1, slowest = 1e-8;
    for (const Finding& each : findings) {
        fastest = std::max(fastest, bits_of(each));
        if (each.best && each.best->latency) slowest = std::max(slowest, each.best->latency->most);
    }
    Drawing drawing{findings.size()};
    drawing.text(12, 24, "Throughput and latency by frame size", "font-size=\"15\" font-weight=\"bold\"");
    drawing.text(12, 42, subtitle, "");
    drawing.panel(104, "Throughput, with FCS, preamble and gap. A light bar is only a lower bound.", fastest,
                  [](double bits) { return app::with_prefix(bits, "bps"); });
    for (std::size_t i = 0; i < findings.size(); ++i) {
        const Finding& each = findings[i];
        if (each.best)
            drawing.bar(i, 0, bits_of(each), 40, each.limit == "device" || each.limit == "link" ? dark : light);
        drawing.label(i, bits_of(each), each.best ? app::with_prefix(each.best->offered, "pps") : "none");
        drawing.label(i, 0, format("{} bytes", each.size), -18);
    }
    drawing.panel(390, "Latency at that rate: least to most (thin), least to 99% (wide), and the median (dark)",
                  slowest, app::as_duration);
    for (std::size_t i = 0; i < findings.size(); ++i) {
        drawing.label(i, 0, format("{} bytes", findings[i].size), -18);
        const std::optional<Latency> latency = findings[i].best ? findings[i].best->latency : std::nullopt;
        drawing.label(i, latency ? latency->most : 0, latency ? app::as_duration(latency->median) : "not measured");
        if (!latency) continue;
        drawing.bar(i, latency->least, latency->most, 3, light);
        drawing.bar(i, latency->least, latency->percentile_99, 28, light);
        drawing.bar(i, latency->median, latency->median, 40, dark);
    }
    return drawing.finish();
}

}  // namespace millrace::gen
