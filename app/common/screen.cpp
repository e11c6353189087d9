#include "screen.hpp"

#include <unistd.h>

#include <millrace/detail/format.hpp>

namespace millrace::app {

namespace {

// A terminal that has gone sends a hang-up.
void show(const std::string& text) {
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
}

}  // namespace

Screen::Screen() {
    tcgetattr(STDIN_FILENO, &saved_);
    termios raw = saved_;
    raw.c_lflag &= ~(ICANON | ECHO | ISIG);
    raw.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    show("\033[?1049h\033[?25l");
}

Screen::~Screen() {
    show("\033[?25h\033[?1049l");
    tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
}

winsize Screen::size() {
    winsize size{};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return size.ws_row < 3 || size.ws_col == 0 ? winsize{24, 80} : size;
}

void Screen::draw(const Lines& lines, std::string_view footer) {
    const winsize room = size();
    const std::size_t shown = std::min<std::size_t>(lines.size(), room.ws_row - 1);
    std::string text = "\033[H";
    for (std::size_t i = 0; i < shown; ++i) text += "\033[K" + lines[i].substr(0, room.ws_col) + "\n";
    text += format("\033[J\033[7m {} ", footer);
    if (shown < lines.size()) text += format("({} more lines do not fit) ", lines.size() - shown);
    show(text + "\033[m");
}

}  // namespace millrace::app
