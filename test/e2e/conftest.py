import signal
import tempfile

import pytest

pytest.register_assert_rewrite("card_client")
import card_client  # noqa: E402
import console  # noqa: E402
import harness  # noqa: E402
import port_guest  # noqa: E402
from terminal import Terminal  # noqa: E402

# A shell starts a background job with Ctrl-C ignored, and nohup ignores hang-ups. Programs would inherit that, but
# they do not inherit a handler.
for number in signal.SIGINT, signal.SIGHUP:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else lambda *_: None)


def pytest_runtest_setup(item):
    if marker := item.get_closest_marker("linux"):
        harness.need_guests(*marker.args)
    elif harness.LINUX:
        harness.need_guests()


@pytest.fixture(autouse=True, scope="session")
def shared_guests():
    yield
    port_guest.close_all()


@pytest.fixture
def sim(tmp_path):
    """sim(options, command) starts a command under millrace-sim, and returns a harness.Sim."""
    started = []

    def start(options, command, **popen):
        started.append(harness.Sim(tmp_path / f"sim{len(started)}", options, command, **popen))
        return started[-1]
    yield start
    for run in started:
        run.close()


@pytest.fixture
def network():
    """The test runs in a network namespace of its own."""
    with harness.private_network():
        yield


@pytest.fixture
def taps(network):
    """taps(n) makes n harness.Tap wires."""
    made = []

    def make(count):
        made.extend([harness.Tap(f"wire{len(made) + index}") for index in range(count)])
        return made[-count:]
    yield make
    for wire in made:
        wire.close()


@pytest.fixture
def tap(taps):
    return taps(1)[0]


@pytest.fixture
def card(sim):
    """card(option, ...) opens a card_client.Card. Unless the test finishes it, it must end with no violation."""
    cards = []

    def start(*options, **settings):
        cards.append(card_client.Card(sim, options, **settings))
        return cards[-1]
    yield start
    for each in cards:
        if not each.channel.closed:
            each.finish()


@pytest.fixture(autouse=True)
def runtime_folder(monkeypatch):
    """Keeps telemetry sockets to the test. pytest's own folders have names too long for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RUNTIME_DIRECTORY", folder)
        yield folder


@pytest.fixture
def terminal(runtime_folder):
    made = Terminal(runtime_folder)
    yield made
    made.control("kill-server")


@pytest.fixture
def interactive(sim):
    """interactive([wire, ...], option, ...) starts millrace-testpmd -i, and returns a console.Console."""
    def start(names, *arguments, **settings):
        return console.Console(sim(console.wires(*names), console.command_line("-i", *arguments, **settings)))
    return start


@pytest.fixture(params=["millrace", "plugin"])
def testpmd(request, sim, interactive):
    """As `interactive`. A test with this runs on dpdk-testpmd too, with our driver in it."""
    def start(names, *arguments, **settings):
        line = harness.plugin_testpmd("-i", *arguments, ports=len(names), **settings)
        return console.Console(sim(console.wires(*names), line))
    return start if request.param == "plugin" else interactive
