// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The stream socket over which the two ends of a test program agree on what to do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

namespace verbs {

class Control {
public:
    // Both ends, for one process.
    static std::pair<Control, Control> pair();
    // Waits for one client on a TCP port.
    static Control accept(uint16_t tcp_port);
    // Keeps trying while the server is not listening yet.
    static Control connect(const std::string& host, uint16_t tcp_port);

    Control(Control&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Control& operator=(Control&&) = delete;
    ~Control();

    [[nodiscard]] int fd() const { return fd_; }

    template <typename T>
    void send(const T& message) const
    {
        static_assert(std::is_trivially_copyable_v<T>);
        send_bytes(&message, sizeof message);
    }

    // Throws if the other end has gone.
    template <typename T>
    T receive() const
    {
        static_assert(std::is_trivially_copyable_v<T>);
        T message{};
        receive_bytes(&message, sizeof message);
        return message;
    }

private:
    explicit Control(int fd);
    void enable(int level, int option) const;
    void send_bytes(const void* bytes, size_t length) const;
    void receive_bytes(void* bytes, size_t length) const;

    int fd_;
};

} // namespace verbs
