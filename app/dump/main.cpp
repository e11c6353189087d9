// millrace-dump: tcpdump for a running application.
#include <poll.h>
#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include <millrace/detail/text.hpp>

#include "common/interrupt.hpp"
#include "common/packet_filter.hpp"
#include "common/words.hpp"
#include "description.hpp"
#include "pcapng.hpp"

namespace millrace::dump {

namespace {

using Ports = std::map<unsigned, std::string>;

// The application never wakes anybody.
constexpr int idle_milliseconds = 2, detach_milliseconds = 2000;

Ports ports_of(app::TelemetryClient& application) {
    const auto ask = [&](const std::string& request) {
        return nlohmann::json::parse(application.ask(request).text).front();
    };
    Ports ports;
    for (const unsigned id : ask("/ethdev/list")) {
        const auto info = ask(format("/ethdev/info,{}", id));
        ports[id] = info.is_object() ? detail::printable(info.value("name", "")) : "";
    }
    return ports;
}

Rings attach(app::TelemetryClient& application, const Options& options, const app::PacketFilter& filter) {
    if (filter.instructions().size() > telemetry::DumpRequest::most_instructions * sizeof(sock_filter))
        throw Error{E2BIG, "the filter has over 4096 instructions", "give a shorter one"};
    std::string request{reinterpret_cast<const char*>(&options.request), sizeof options.request};
    for (const std::byte byte : filter.instructions()) request += static_cast<char>(byte);
    const app::TelemetryClient::Reply reply = application.ask(request);
    if (!reply.descriptor) throw Error{EPERM, format("the application refuses: {}", reply.text)};
    return Rings{reply.descriptor.get()};
}

std::int64_t epoch() {
    using namespace std::chrono;
    return nanoseconds{system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch()}.count();
}

class Session {
public:
    Session(const Options& options, app::TelemetryClient& application, const app::PacketFilter& filter,
            const Ports& ports)
        : options_{options}, connection_{application.socket()}, rings_{attach(application, options, filter)} {
        if (!options.file.empty()) writer_.emplace(options, ports);
    }

    void run() {
        if (rings_.count() == 0)
            log::user.notice("none of those queues is running yet; stream rings need millrace-capture --mode pcap");
        for (int pause = 0; !app::interrupted() && captured_ != options_.count && !is_detached(pause);)
            pause = pass_on() ? 0 : idle_milliseconds;
        if (captured_ != options_.count) {
            shutdown(connection_, SHUT_WR);
            is_detached(detach_milliseconds);
            pass_on();
        }
        if (captured_ != options_.count) missed_ += rings_.missed_at_the_end();
        if (writer_) writer_->finish();
    }

    std::string summary() const {
        const char* const reason = rings_.lacks_a_ring() ? ", as the application has added many queues; attach again"
                                   : missed_ != 0
                                       ? ", as they came faster than this could write; give a filter, -s or -w FILE"
                                       : "";
        return format("{} packets captured\n{} packets missed{}\n", captured_, missed_, reason);
    }

private:
    bool is_detached(int milliseconds) const {
        pollfd end{connection_, POLLIN};
        return poll(&end, 1, milliseconds) > 0;
    }

    // False if there was nothing.
    bool pass_on() {
        std::span packets = rings_.read();
        packets = packets.first(std::min<std::uint64_t>(packets.size(), options_.count - captured_));
        std::string text;
        for (const Captured& packet : packets) {
            missed_ += packet.missed_before;
            if (!writer_) text += describe(packet, epoch_) + '\n';
        }
        writer_ ? writer_->write(packets, epoch_) : app::print(text);
        captured_ += packets.size();
        return !packets.empty();
    }

    const Options& options_;
    const int connection_;
    const std::int64_t epoch_ = epoch();
    Rings rings_;
    std::optional<PcapngWriter> writer_;
    std::uint64_t captured_ = 0, missed_ = 0;
};

void dump(const Options& options) {
    const app::PacketFilter filter{options.filter};
    app::TelemetryClient application{options.target};
    Ports ports = ports_of(application);
    if (options.lists_ports) {
        for (const auto& [id, name] : ports) app::print(format("{} {}\n", id, name));
        return;
    }
    const unsigned wanted = options.request.port;
    if (wanted != telemetry::DumpRequest::any_port && !ports.contains(wanted))
        throw Error{ENODEV, format("process {} has no open port {}", application.process(), wanted),
                    "-D lists its ports"};
    app::catch_signals();
    Session session{options, application, filter, ports};
    log::user.notice("listening on {} of process {}", ports.contains(wanted) ? format("port {}", wanted) : "all ports",
                     application.process());
    try {
        session.run();
    } catch (const Error&) {
        std::fputs(session.summary().c_str(), stderr);
        throw;
    }
    app::print(session.summary(), stderr);
}

}  // namespace

}  // namespace millrace::dump

int main(int argc, char** argv) try {
    using namespace millrace;
    const auto options = dump::Options::parse(std::vector<std::string>{argv + 1, argv + argc});
    options.help ? app::print(dump::Options::help_text()) : dump::dump(options);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
