// One thread, off the polling cores, serves every client and waits for none.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include <millrace/eal.hpp>

#include "dump.hpp"
#include "endpoints.hpp"
#include "listener.hpp"
#include "load.hpp"

namespace millrace::telemetry {

namespace {

using detail::FileDescriptor;

constexpr std::size_t most_clients = 64;
constexpr std::size_t most_dumps = detail::most_observers - 1;  // the other is the LoadMeter
constexpr std::chrono::milliseconds pause_after_refusal{10};

struct Client {
    FileDescriptor socket;
    /// Until the client has room for this, its next request is not read.
    std::string unsent;
    std::chrono::steady_clock::time_point last_heard = std::chrono::steady_clock::now();
    std::unique_ptr<Dump> dump{};

    /// False once it has gone.
    bool serve(std::size_t dumps) {
        if (unsent.empty()) {
            char request[Dump::longest_request + 1];
            const ssize_t length = recv(socket.get(), request, sizeof request, 0);
            if (length <= 0) return length < 0 && errno == EAGAIN;
            last_heard = std::chrono::steady_clock::now();
            const std::string_view message{request, static_cast<std::size_t>(length)};
            if (Dump::is_request(message)) return begin_dump(message, dumps);
            unsent = reply_to(message);
        }
        if (send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL) < 0) return errno == EAGAIN;
        unsent.clear();
        return true;
    }

    bool begin_dump(std::string_view request, std::size_t dumps) try {
        if (dumps == most_dumps) throw Error{EBUSY, format("{} dumps are attached already", most_dumps), "end one"};
        dump = std::make_unique<Dump>(request);
        const int memory = dump->memory();
        char nothing = 0;
        iovec text{&nothing, 1};
        alignas(cmsghdr) char rights[CMSG_SPACE(sizeof memory)]{};
        const msghdr reply{.msg_iov = &text, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof rights};
        cmsghdr* const header = CMSG_FIRSTHDR(&reply);
        header->cmsg_len = CMSG_LEN(sizeof memory);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        std::memcpy(CMSG_DATA(header), &memory, sizeof memory);
        return sendmsg(socket.get(), &reply, MSG_NOSIGNAL) >= 0;
    } catch (const Error& error) {
        unsent = error.what();
        return true;
    }
};

class Server {
public:
    explicit Server(Eal& eal) : listener_{eal.config().file_prefix} {
        add_eal_endpoints(endpoints_, eal, meter_);
        add_port_endpoints(endpoints_, meter_);
        if (!ending_) throw Error::from_errno(EMFILE, "making an event", "raise the limit with ulimit -n");
        thread_ = eal.start_control_thread("telemetry", [this](const std::stop_token&) { run(); });
    }
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server() { eventfd_write(ending_.get(), 1); }

private:
    void run() {
        for (;;) {
            std::vector<pollfd> sources{{ending_.get(), POLLIN, 0}, {listener_.fd(), POLLIN, 0}};
            for (const Client& client : clients_) {
                sources.push_back(
                    {client.socket.get(), static_cast<short>(client.unsent.empty() ? POLLIN : POLLOUT), 0});
            }
            poll(sources.data(), sources.size(), meter_.stop_if_unwanted() ? 1000 : -1);
            if (sources[0].revents != 0) return;
            auto source = sources.begin() + 2;
            for (auto client = clients_.begin(); client != clients_.end(); ++source) {
                client = source->revents == 0 || client->serve(dumps()) ? std::next(client) : clients_.erase(client);
            }
            if (sources[1].revents != 0) admit();
        }
    }

    std::size_t dumps() const {
        return std::ranges::count_if(clients_, [](const Client& client) { return client.dump != nullptr; });
    }

    void admit() {
        FileDescriptor socket = listener_.accept();
        // With no descriptor left the listener stays readable, and this thread would spin.
        if (!socket) return std::this_thread::sleep_for(pause_after_refusal);
        const auto worth = [](const Client& client) { return std::pair{client.dump != nullptr, client.last_heard}; };
        if (clients_.size() == most_clients) clients_.erase(std::ranges::min_element(clients_, {}, worth));
        clients_.push_back({std::move(socket), greeting().json()});
    }

    LoadMeter meter_;
    std::list<Endpoint> endpoints_;
    Listener listener_;
    std::list<Client> clients_;
    FileDescriptor ending_{eventfd(0, EFD_CLOEXEC)};
    std::jthread thread_;
};

}  // namespace

void serve(Eal& eal) {
    static std::mutex mutex;
    static std::weak_ptr<Server> running;
    const std::lock_guard lock{mutex};
    if (eal.config().no_telemetry || !running.expired()) return;
    try {
        const auto server = std::make_shared<Server>(eal);
        eal.keep(server);
        running = server;
    } catch (const Error& error) {
        telemetry_log.warning("going on without telemetry: {}", error.what());
    }
}

}  // namespace millrace::telemetry
