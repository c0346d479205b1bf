# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The programs of the debug kernel's scenarios. Part of the project in tests/guest.
add_verbs_program(fail_allocations fail_allocations.cpp)
add_verbs_program(scribble scribble.cpp)
