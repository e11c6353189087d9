#include "layout.hpp"

#include <millrace/detail/format.hpp>
#include <millrace/detail/text.hpp>

#include "common/top_frame.hpp"
#include "diagnosis.hpp"

namespace millrace::top {

namespace {

using app::Lines;
using app::TopFrame;

constexpr unsigned two_columns_from = 162, gutter = 2;

TopFrame frame_of(const Reading& reading) {
    TopFrame frame{.cores = reading.load};
    for (const auto& [id, port] : reading.ports) {
        for (const auto& [name, count] : port.counters) {
            if (is_of_loss(name)) frame.drops.push_back({format("port {:<2} {}", id, name), count.rate, count.total});
        }
        for (const auto& [way, queues] : {std::pair{"rx", &port.rx}, {"tx", &port.tx}}) {
            for (const QueueReading& queue : *queues) {
                frame.queues.push_back(
                    {format("port {} {} {}", id, way, &queue - queues->data()), queue.packets.rate, queue.bytes.rate});
                if (queue.running && queue.calls.rate != 0)
                    frame.queues.back().fill = 1.0 * queue.used / queue.descriptors;
            }
        }
    }
    return frame;
}

Lines port_lines(const Reading& reading, unsigned columns) {
    std::vector<TopFrame::Traffic> rows;
    for (const auto& [id, port] : reading.ports) {
        for (const std::string way : {"rx", "tx"})
            rows.push_back({format("port {} {}", id, way), port.rate_of(way + "_good_packets"),
                            port.rate_of(way + "_good_bytes")});
    }
    Lines lines = TopFrame::traffic_lines(rows.empty() ? "Ports: none is open" : "Ports", rows, columns);
    auto line = lines.begin() + 1;
    for (const auto& [id, port] : reading.ports) {
        *line += !port.link_up ? "  link down" : port.megabits != 0 ? format("  {:g}G link", port.megabits / 1e3) : "";
        line += 2;
    }
    return lines;
}

Lines pool_lines(const Reading& reading, unsigned columns) {
    Lines lines{reading.pools.empty() ? "Pools: none" : "Pools"};
    for (const auto& [name, pool] : reading.pools) {
        const double share = pool.in_use / std::max<double>(pool.size, 1);
        lines.push_back(
            format("{} {:5.1f}% in use, of {}", TopFrame::bar(name, share, columns), 100 * share, pool.size));
    }
    return lines;
}

Lines diagnosis_lines(const Reading& reading, unsigned columns) {
    Lines lines;
    for (const std::string& sentence : diagnose(reading)) {
        lines.emplace_back();
        for (const std::string_view word : detail::split(sentence, ' ')) {
            if (lines.back().size() + 1 + word.size() > columns) lines.emplace_back(" ");
            lines.back() += format("{}{}", lines.back().empty() ? "" : " ", word);
        }
    }
    return lines.empty() ? Lines{"Nothing is being lost."} : lines;
}

Lines stacked(std::initializer_list<Lines> parts) {
    Lines lines;
    for (const Lines& part : parts) {
        if (!lines.empty()) lines.emplace_back();
        lines.insert(lines.end(), part.begin(), part.end());
    }
    return lines;
}

Lines side_by_side(Lines left, const Lines& right, unsigned width) {
    left.resize(std::max(left.size(), right.size()));
    for (std::size_t i = 0; i < right.size(); ++i) left[i] = format("{:<{}}{}", left[i], width + gutter, right[i]);
    return left;
}

}  // namespace

Lines lay_out(const Reading& reading, int process, unsigned columns) {
    const TopFrame frame = frame_of(reading);
    const unsigned width = columns >= two_columns_from ? (columns - gutter) / 2 : columns;
    Lines head = diagnosis_lines(reading, columns);
    head.insert(head.begin(), format("{}, process {}", reading.program, process));
    const Lines resources = stacked({frame.drop_lines(), frame.core_lines(width), pool_lines(reading, width)});
    const Lines traffic = stacked(
        {port_lines(reading, width),
         TopFrame::traffic_lines(frame.queues.empty() ? "Queues: none is polled" : "Queues", frame.queues, width)});
    return stacked({head, width == columns ? stacked({resources, traffic}) : side_by_side(resources, traffic, width)});
}

}  // namespace millrace::top
