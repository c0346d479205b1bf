# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The verbs programs that both the tests and the benchmarks run between two hosts."""

import contextlib
import json
import shlex

from .host import PROGRAMS, Host, Pair
from .process import PATIENCE, CommandFailed, Process

PERFTEST_PORT = 18515
QPERF_PORT = 19765


def program(name: str) -> str:
    """One of the programs built from this folder, as the start of a command."""
    return shlex.quote(str(PROGRAMS / name))


def start_traffic(pair: Pair, options: str = "", family: str = "ipv4") -> Process:
    """Start `traffic` from the client to the server; the process that returns is the client's."""
    client, server = (
        f"--device {host.device} --source {host.address(family)}" for host in (pair.client, pair.server)
    )
    if any(host.prefix for host in pair.hosts):
        pair.server.start(f"{program('traffic')} {server} --listen")
        far_end = f"--connect {pair.server.ipv4}"
    else:
        # Every namespace sees every device, so one process can be both ends.
        far_end = server.replace("--", "--peer-")
    return pair.client.start(f"{program('traffic')} {client} {far_end} {options}")


def traffic(pair: Pair, options: str = "", family: str = "ipv4", seconds: float = PATIENCE) -> str:
    """Move data, which must arrive intact."""
    return start_traffic(pair, options, family).finish(seconds)


def ongoing_traffic(pair: Pair, options: str = "", family: str = "ipv4") -> Process:
    """Start traffic that goes on until it is stopped or fails, and wait until it flows."""
    process = start_traffic(pair, f"--op all --size 20001 --seconds 100000 {options}", family)
    wait_for_progress(pair, process)
    return process


def wait_for_progress(pair: Pair, process: Process) -> None:
    """Wait until ongoing traffic has moved and checked at least one more round."""
    goal = pair.server.counters()["rdma_recvs"] + 32
    process.wait_for(lambda: pair.server.counters()["rdma_recvs"] > goal, "data flowed")


def run_gtest(pair: Pair, name: str, cases: str = "*", family: str = "ipv4") -> None:
    """Run GoogleTest cases that use support/fixture.h. All must pass, and none may skip."""
    devices = f"RXE_NEAR={pair.client.device} RXE_FAR={pair.server.device} RXE_SOURCE={family}"
    options = f"--gtest_brief=1 --gtest_filter={shlex.quote(cases)}"
    output = pair.client.run(f"env {devices} {program(name)} {options}", 5 * PATIENCE)
    if "[  PASSED  ] 0 tests" in output or "[  SKIPPED ]" in output:
        raise CommandFailed(f"not every case of {cases} ran:\n{output}")


def figures(pair: Pair, command: str, count: int, seconds: float = PATIENCE) -> dict[str, float]:
    """Run a case such as "costs idle" or "waiting rnr" with count objects, and return what it measured."""
    name, case = command.split()
    words = f"{program(name)} {case} {count} {pair.client.device} {pair.server.device}"
    return dict(json.loads(pair.client.run(words, seconds)))


def pingpong(pair: Pair, options: str = "", family: str = "ipv4") -> str:
    """Return the server's output, since only the server checks the data."""
    server, client = (
        f"ibv_rc_pingpong -c -e -n 20 -d {host.device} -g {host.gid_index(family)} {options}"
        for host in (pair.server, pair.client)
    )
    serving = pair.server.serve(server, PERFTEST_PORT)
    pair.client.run(f"{client} {pair.server.ipv4}")
    return serving.finish()


def rping(pair: Pair, family: str = "ipv4") -> None:
    options = f"-a {pair.server.address(family)} -C 10 -S 3001 -V"
    pair.converse(f"rping -s {options}", f"rping -c {options}", None)


def perftest(pair: Pair, command: str, family: str = "ipv4") -> str:
    """Run a perftest program such as "ib_send_bw -n 5", and return the client's output."""
    server, client = (
        f"{command} -F -d {host.device} -x {host.gid_index(family)}" + (" --ipv6" if family == "ipv6" else "")
        for host in (pair.server, pair.client)
    )
    return pair.converse(server, f"{client} {pair.server.ipv4}", PERFTEST_PORT)


def start_qperf_server(host: Host) -> Process:
    return host.serve("qperf", QPERF_PORT)


def mckey(pair: Pair, group: str) -> None:
    """The server ends once it has received all that the client sends to the group."""
    member = pair.server.start(f"stdbuf -oL mckey -m {group} -b {pair.server.ipv4}")
    member.expect("joined dgid")
    # The sender destroys its QP without waiting for its sends, and the in-tree driver drops those that
    # its worker has not reached. So it posts many more than the ten that the member waits for.
    for _ in range(3):
        pair.client.run(f"mckey -s -C 500 -m {group} -b {pair.client.ipv4}")
        with contextlib.suppress(TimeoutError):
            member.wait(5)
            break
    member.finish()
