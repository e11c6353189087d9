// One thread, off the polling cores, serves every client and waits for none.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <mutex>

#include <millrace/eal.hpp>

#include "endpoints.hpp"
#include "listener.hpp"

namespace millrace::telemetry {

namespace {

using detail::FileDescriptor;

constexpr std::size_t most_clients = 64;
constexpr std::chrono::milliseconds pause_after_refusal{10};

struct Client {
    FileDescriptor socket;
    /// Until the client has room for this, its next request is not read.
    std::string unsent;
    std::chrono::steady_clock::time_point last_heard = std::chrono::steady_clock::now();

    /// False once it has gone.
    bool serve() {
        if (unsent.empty()) {
            char request[longest_request + 1];
            const ssize_t length = recv(socket.get(), request, sizeof request, 0);
            if (length <= 0) return length < 0 && errno == EAGAIN;
            last_heard = std::chrono::steady_clock::now();
            unsent = reply_to({request, static_cast<std::size_t>(length)});
        }
        if (send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL) < 0) return errno == EAGAIN;
        unsent.clear();
        return true;
    }
};

class Server {
public:
    explicit Server(Eal& eal) : endpoints_{standard_endpoints(eal)}, listener_{eal.config().file_prefix} {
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
            poll(sources.data(), sources.size(), -1);
            if (sources[0].revents != 0) return;
            auto source = sources.begin() + 2;
            for (auto client = clients_.begin(); client != clients_.end(); ++source) {
                client = source->revents == 0 || client->serve() ? std::next(client) : clients_.erase(client);
            }
            if (sources[1].revents != 0) admit();
        }
    }

    void admit() {
        FileDescriptor socket = listener_.accept();
        // With no descriptor left the listener stays readable, and this thread would spin.
        if (!socket) return std::this_thread::sleep_for(pause_after_refusal);
        if (clients_.size() == most_clients)
            clients_.erase(std::ranges::min_element(clients_, {}, &Client::last_heard));
        clients_.push_back({std::move(socket), greeting().json()});
    }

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
