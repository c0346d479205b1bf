// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Page faults that wait for as long as a test likes.
#pragma once

#include "support/region.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace verbs {

// Makes faults on some memory wait for as long as this object lives.
class HeldPages {
public:
    explicit HeldPages(Bytes pages) : fd_(static_cast<int>(syscall(SYS_userfaultfd, O_NONBLOCK)))
    {
        uffdio_api api{.api = UFFD_API};
        uffdio_register range{.range = {reinterpret_cast<uintptr_t>(pages.data()), pages.size()},
                              .mode = UFFDIO_REGISTER_MODE_MISSING};
        check(ioctl(fd_, UFFDIO_API, &api), "UFFDIO_API");
        check(ioctl(fd_, UFFDIO_REGISTER, &range), "UFFDIO_REGISTER");
    }
    HeldPages(const HeldPages&) = delete;
    HeldPages& operator=(const HeldPages&) = delete;
    ~HeldPages() { close(fd_); }

    [[nodiscard]] bool faulted() const { return readable(fd_, patience); }

private:
    int fd_;
};

} // namespace verbs
