// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The stream socket over which the two ends of a test program agree on what to do.
#include "support/control.h"

#include "support/owned.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace verbs {

Control::Control(int fd) : fd_(fd)
{
    check(fd < 0 ? -1 : 0, "socket");
}

Control::~Control()
{
    if (fd_ >= 0)
        close(fd_);
}

std::pair<Control, Control> Control::pair()
{
    std::array<int, 2> fds{};
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, fds.data()), "socketpair");
    return {Control(fds[0]), Control(fds[1])};
}

Control Control::accept(uint16_t tcp_port)
{
    // One IPv6 socket serves both families.
    const Control listener(socket(AF_INET6, SOCK_STREAM, 0));
    listener.enable(SOL_SOCKET, SO_REUSEADDR);
    const sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(tcp_port)};
    check(bind(listener.fd_, reinterpret_cast<const sockaddr*>(&any), sizeof any), "bind");
    check(listen(listener.fd_, 1), "listen");
    Control control(::accept(listener.fd_, nullptr, nullptr));
    control.enable(IPPROTO_TCP, TCP_NODELAY);
    return control;
}

Control Control::connect(const std::string& host, uint16_t tcp_port)
{
    const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), std::to_string(tcp_port).c_str(), &hints, &found) != 0)
        throw std::runtime_error(host + " is not an IP address");
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> server(found, freeaddrinfo);

    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (;;) {
        Control control(socket(server->ai_family, SOCK_STREAM, 0));
        control.enable(IPPROTO_TCP, TCP_NODELAY);
        if (::connect(control.fd_, server->ai_addr, server->ai_addrlen) == 0)
            return control;
        if (errno != ECONNREFUSED || std::chrono::steady_clock::now() > deadline)
            check(-1, "connect");
        usleep(50'000);
    }
}

void Control::enable(int level, int option) const
{
    const int on = 1;
    check(setsockopt(fd_, level, option, &on, sizeof on), "setsockopt");
}

void Control::send_bytes(const void* bytes, size_t length) const
{
    if (::send(fd_, bytes, length, MSG_NOSIGNAL) != static_cast<ssize_t>(length))
        throw std::runtime_error("the other end has gone");
}

void Control::receive_bytes(void* bytes, size_t length) const
{
    if (recv(fd_, bytes, length, MSG_WAITALL) != static_cast<ssize_t>(length))
        throw std::runtime_error("the other end has gone");
}

} // namespace verbs
