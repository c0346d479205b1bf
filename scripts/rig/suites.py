# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Every test suite of the project, and what must be built for it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .build import (
    KUNIT,
    PLAIN,
    archive_head,
    build_forky_packages,
    build_module,
    build_packages,
    build_programs,
    build_provider,
    build_released_packages,
    build_rpm,
)
from .kernel import MAIN_KERNELS, find_kernel
from .linters import LINTERS, install_linters
from .linux_source import SELFTESTS, build_debug_clients, copy_selftests
from .native import FUZZERS, build_native
from .runner import LANES, Need, Suite, junit_file

WITH_STOCK_PROVIDER = ("tests/guest", "--ignore=tests/guest/features")
QUICK, SLOW = "not slow and not peer and not client", "slow and not peer and not boot"
# The kernel's RDMA clients that each of Debian's kernels has.
DEBIAN_CLIENTS = {
    "6.12": ("nvme", "nfs", "srp", "iser", "rds", "smc"),
    "7.3": ("nvme", "nfs", "srp", "iser", "rds"),
}
DEBUG_CLIENTS = {
    "files": ("smb", "nfs"),
    "sockets": ("rds", "smc"),
    "disks": ("nvme", "rnbd"),
    "scsi": ("srp", "iser"),
}
# What each way of tests/install/prepare installs.
PACKAGES: dict[str, list[Need]] = {
    "packages": [build_packages, build_released_packages],
    "service": [build_packages],
    "rpm": [build_rpm],
    "clone": [archive_head],
    "action": [archive_head],
    "provider": [build_forky_packages],
}


@functools.cache
def module_for(kernel: str, with_kunit: bool = False) -> Need:
    return lambda: build_module(find_kernel(kernel), KUNIT if with_kunit else PLAIN)


@functools.cache
def provider_for(debian: str) -> Need:
    return lambda: build_provider(debian)


def install_main_kernels() -> None:
    for kernel in MAIN_KERNELS:
        find_kernel(kernel)


def build_all_programs() -> None:
    build_provider()  # first, as it enables the programs that use its direct verbs
    build_programs()


def in_guest(name: str, kernel: str, options: Sequence[str], command: Sequence[str]) -> Suite:
    guest = ["scripts/guest", "--kernel", kernel, "--timeout", "3300", *options]
    needs: list[Need] = [] if "none" in options else [module_for(kernel, "--kunit" in options)]
    if "--no-programs" not in options:
        needs.append(build_all_programs)
    if "ours" in options:
        needs.append(provider_for("forky" if "forky" in options else "trixie"))
    lanes = LANES if "--peer" in options else 1
    return Suite(name, [*guest, "--", *command], needs, lanes=lanes)


def pytest(name: str, kernel: str, options: Sequence[str], *selection: str) -> Suite:
    report = ["-p", "no:cacheprovider", "--durations=5", f"--junitxml={junit_file(name)}"]
    return in_guest(name, kernel, options, ["pytest", "-v", *report, *selection])


def pyverbs(name: str, kernel: str, provider: str, *options: str) -> Suite:
    command = ["tests/pyverbs/run", "--verbose", "--junit", str(junit_file(name))]
    return in_guest(name, kernel, ["--no-programs", "--provider", provider, *options], command)


def slow(suite: Suite) -> Suite:
    return replace(suite, slow=True)


def client_suite(name: str, kernel: str, clients: Sequence[str]) -> Suite:
    files = [f"tests/guest/clients/test_{client}.py" for client in clients]
    return pytest(name, kernel, ["--bare", "--no-programs", "--memory", "3072"], *files, "-m", "client")


def guest_suites(kernel: str) -> Iterator[Suite]:
    """The stock provider serves tests/guest, and ours serves tests/guest/features."""
    ours = ["--provider", "ours", "--pmem"]
    features = ["tests/guest/features", "-m", "not peer and not forky"]
    yield pytest(f"guest-{kernel}", kernel, ["--bare"], *WITH_STOCK_PROVIDER, "-m", QUICK)
    yield pytest(f"features-{kernel}", kernel, ["--bare", *ours], *features)
    yield pyverbs(f"pyverbs-stock-{kernel}", kernel, "stock")
    yield pyverbs(f"pyverbs-ours-{kernel}", kernel, "ours")
    large = ["--bare", "--memory", "5120", "--env", f"RXE_SELFTESTS={SELFTESTS}"]
    long = pytest(f"slow-{kernel}", kernel, large, *WITH_STOCK_PROVIDER, "-m", SLOW)
    yield replace(long, needs=[*long.needs, copy_selftests], slow=True)
    yield slow(client_suite(f"clients-{kernel}", kernel, DEBIAN_CLIENTS[kernel]))
    for name, arguments in (("unusual", "ipv6.disable=1 swiotlb=force"), ("small", "mem=512M")):
        options = ["--bare", "--memory", "3072", "--append", arguments]
        yield slow(pytest(f"boot-{name}-{kernel}", kernel, options, *WITH_STOCK_PROVIDER, "-m", "boot"))


def peer_suites(kernel: str) -> Iterator[Suite]:
    peer = ["--peer", "in-tree"]
    yield pytest(f"peer-{kernel}", kernel, peer, *WITH_STOCK_PROVIDER, "-m", "peer and not nic")
    ours = [*peer, "--provider", "ours"]
    yield pytest(f"peer-features-{kernel}", kernel, ours, "tests/guest/features", "-m", "peer")
    yield slow(pytest(f"peer-released-{kernel}", kernel, ["--peer", "released"], "tests/guest/test_peer.py"))
    for nic in ("virtio-multiqueue", "e1000e"):
        options = ["--peer", "ours", "--nic", nic]
        yield slow(pytest(f"nic-{nic}-{kernel}", kernel, options, *WITH_STOCK_PROVIDER, "-m", "nic"))


def other_kernel_suites() -> Iterator[Suite]:
    for kernel in ("6.1", "7.3-rt"):
        yield pytest(f"guest-{kernel}", kernel, ["--bare"], *WITH_STOCK_PROVIDER, "-m", QUICK)
    yield pyverbs("pyverbs-stock-6.1", "6.1", "stock")
    cfi = in_guest("traffic-cfi", "cfi", [], ["tests/install/carries-traffic"])
    yield replace(cfi, reports=False)
    arm64 = in_guest("arm64", "6.12-arm64", ["--no-programs", "--peer", "in-tree"], ["tests/guest/arm64"])
    yield replace(arm64, reports=False)


def forky_suites() -> Iterator[Suite]:
    """Debian testing, with rdma-core 65. Our programs are still those built for Debian 13."""
    forky = ["--debian", "forky"]
    for provider in ("stock", "ours"):
        yield pyverbs(f"forky-pyverbs-{provider}", "7.3", provider, *forky)
    files = ("tests/guest/features/test_provider.py", "tests/guest/features/test_newer_verbs.py")
    yield pytest("forky-features", "7.3", [*forky, "--bare", "--provider", "ours"], *files)


def checked(suite: Suite) -> Suite:
    start = suite.command.index("--") + 1
    return replace(suite, command=[*suite.command[:start], "tests/debug/checked", *suite.command[start:]])


def kunit_suite() -> Suite:
    options = ["--no-programs", "--kunit", "--append", "kunit.enable=1 kunit.autorun=0"]
    return checked(pytest("kunit", "debug", options, "tests/kunit"))


def short_debug_suite() -> Suite:
    """The debug kernel's share of `make test`: traffic from user space and from the kernel."""
    tests = [f"test_verbs.py::test_verbs[two_namespaces-{suite}]" for suite in ("Reliable", "Datagram")]
    tests.append("clients/test_nvme.py::test_nvme_stores_what_fio_writes")
    options = ["--bare", "--memory", "3072"]
    return checked(pytest("debug-short", "debug", options, *(f"tests/guest/{test}" for test in tests)))


def debug_suites() -> Iterator[Suite]:
    for name, clients in DEBUG_CLIENTS.items():
        suite = checked(client_suite(f"debug-clients-{name}", "debug", clients))
        yield replace(suite, needs=[*suite.needs, build_debug_clients])
    options = ["--bare", "--provider", "ours", "--memory", "3072"]
    lifetime = "tests/debug/test_lifetime.py"
    yield checked(pytest("debug-links", "debug", options, lifetime, "-k", "links"))
    yield checked(pytest("debug-lifetime", "debug", options, lifetime, "-k", "not links"))
    yield checked(pytest("debug-misuse", "debug", options, "tests/debug/test_misuse.py"))
    yield checked(pytest("debug-verbs", "debug", options, "tests/guest/test_verbs.py", "-m", QUICK))
    yield checked(pyverbs("debug-pyverbs", "debug", "ours"))


def installed(name: str, kernel: str, way: str, options: Sequence[str], command: Sequence[str]) -> Suite:
    """A suite in a guest where tests/install/prepare has installed the project in the given way."""
    prepare = ["--driver", "none", "--prepare", f"tests/install/prepare {way}"]
    suite = in_guest(f"install-{name}", kernel, [*prepare, *options], command)
    needs = [*suite.needs, install_main_kernels, *PACKAGES.get(way, [])]
    return replace(suite, needs=needs, reports=False)


def install_suites() -> Iterator[Suite]:
    providers = [provider_for("trixie"), provider_for("forky")]  # which download the sources
    for name in ("refusals", "dkms-skips", "series"):
        command = ["scripts/in-root", "--", f"tests/install/{name}"]
        needs = providers if name == "series" else [install_main_kernels]
        yield Suite(f"install-{name}", command, needs, reports=False)
    yield installed("packages", "7.3", "packages", [], ["tests/install/check", "packages"])
    for way in ("clone", "rpm"):
        yield installed(way, "6.12", way, [], ["tests/install/check", way])
    yield installed("reboot", "6.12", "service", ["--bare", "--systemd"], ["tests/install/reboot"])
    forky = ["--debian", "forky", "--driver", "in-tree"]
    yield installed("forky", "7.3", "provider", forky, ["tests/install/provider"])
    yield installed("action", "6.12", "action", [], ["tests/install/action"])


def compilers_suite() -> Suite:
    return Suite("compilers", ["scripts/try-compilers", "--junit", str(junit_file("compilers"))])


def lint_suites() -> Iterator[Suite]:
    for name in LINTERS:
        yield Suite(f"lint-{name}", ["scripts/lint", "--only", name], [install_linters], reports=False)


def native(name: str, program: str, *arguments: str, reports: bool = False) -> Suite:
    needs = [functools.partial(build_native, program)]
    return Suite(f"native-{name}", ["scripts/native", *arguments], needs, reports=reports)


def native_suites() -> Iterator[Suite]:
    for name in ("unit", "threads", "sharing"):
        yield native(name, name, name, f"--gtest_output=xml:{junit_file(f'native-{name}')}", reports=True)
    yield native("sim", "sim-asan", "sim-asan", "--count", "1500")
    for name in FUZZERS:
        yield native(f"fuzz-{name}", f"fuzz-{name}", "fuzz", name, "-seed=1", "-runs=5000")
    yield slow(native("sim-long", "sim", "sim"))
    yield slow(native("coverage", "unit-coverage", "coverage"))
    yield slow(native("mutations", "unit", "mutations"))


# In the order that keeps both cores busy. The longest build starts first, and those that need no Debian
# root run while one is made. The suites that take both lanes are together, and clang-tidy fills the end.
SUITES = [
    kunit_suite(),
    *native_suites(),
    *(suite for kernel in MAIN_KERNELS for suite in peer_suites(kernel)),
    *(suite for kernel in MAIN_KERNELS for suite in guest_suites(kernel)),
    short_debug_suite(),
    *map(slow, [*other_kernel_suites(), *forky_suites(), *debug_suites()]),
    *map(slow, [*install_suites(), compilers_suite()]),
    Suite("rig", ["/usr/bin/python3", "tests/rig/test_guest.py"], [module_for("6.12")], reports=False),
    *lint_suites(),
]
