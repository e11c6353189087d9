#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <string>
#include <vector>

namespace millrace::app {

using Lines = std::vector<std::string>;

/// The terminal's second screen, with keys read one at a time. Ctrl-C is a key here.
class Screen {
public:
    static constexpr std::string_view keys_that_leave = "qQ\n\r\x03\x04";

    Screen();
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen();

    static winsize size();
    /// As many lines as fit, above the `footer`.
    static void draw(const Lines& lines, std::string_view footer);

private:
    termios saved_{};
};

}  // namespace millrace::app
