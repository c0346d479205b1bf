# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Break the engine's rules one at a time, in a copy, to show that the tests notice."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from .common import CHECKOUT, Command, RigError, locked
from .native import NATIVE, build_native, configure, without_randomised_addresses

MUTANT = NATIVE / "clang++/mutant"
SEEDS = 2000


@dataclass(frozen=True)
class Mutation:
    file: str
    right: str
    wrong: str


MUTATIONS = {
    "range-end": Mutation(
        "base/numbers.hpp", "start <= length - inner.length", "start <= length - inner.length + 1"
    ),
    "window-bounds": Mutation(
        "memory/memory_key.cpp",
        "part.length = request.range.length;",
        "part.length = request.range.length + 8;",
    ),
    "rights": Mutation("memory/memory_key.cpp", "if (!rights_.covers(wanted))", "if (false)"),
    "protection-domain": Mutation("memory/memory_key.cpp", "who.domain != domain_) // C10-56", "false) //"),
    "key-tag": Mutation("memory/memory_key.cpp", "key != this->key()", "key.index() != this->key().index()"),
    "invalidation-waits": Mutation(
        "memory/memory_key.cpp", "if (!table_.is_only_reference(self))", "if (false)"
    ),
    "replay-cache": Mutation("work/packet_builder.cpp", "headers.swap_or_add = request.value;", ""),
    "psn-comparison": Mutation("base/numbers.hpp", "since(other) >= 0x800000", "since(other) >= 0xffffff"),
    "ack-is-no-answer": Mutation(
        "transport/deliveries.cpp", "awaited_response().value_or(executed_)", "executed_"
    ),
    "ack-names-read": Mutation("transport/receiver.cpp", "trailing_responses_ += psns;", ""),
    "fence": Mutation("work/send_work.cpp", "if (wqe.has(RXE_WR_FENCE))", "if (false)"),
    "hold-outlasts-qp": Mutation("work/requester.cpp", "qp_.state() == RXE_QPS_RTS && should", "should"),
    "offload-unconfirmed": Mutation(
        "transport/discovery.hpp", "offload_ == Offload::confirmed;", "offload_ != Offload::off;"
    ),
    "offer-unasked": Mutation("work/reliable_service.cpp", "connection_.is_in_use()", "true"),
    "offload-withdrawn": Mutation("transport/discovery.cpp", "owe(Kind::withdraw);", ""),
    "give-up": Mutation(
        "transport/retry_timer.cpp", "retries_++ >= attributes_.retry_count", "retries_++ >= 3"
    ),
    "probe-backoff": Mutation("transport/retry_timer.cpp", "0 : now - silent_since_;", "0 : 0;"),
    "pacing-timer": Mutation("transport/sender.cpp", "timers_.set(Timer::pacing, pacer_.free_at());", ";"),
    "window-delay": Mutation("transport/swift.cpp", "delay_.queueing() < target();", "true;"),
    "window-loss": Mutation("transport/swift.cpp", "set_window(window_ - decrease);", ""),
    "base-ages": Mutation("transport/path_delay.cpp", "base_ = epoch_least_;", ""),
    "scoreboard-repeat": Mutation(
        "transport/scoreboard.cpp", "delivered > hole.sent || latest_repaired_ > hole.since", "false"
    ),
    "scoreboard-early": Mutation("transport/scoreboard.cpp", "now < hole.since + reorder_window", "false"),
    "scoreboard-renege": Mutation("transport/sender.cpp", "deliveries_.on_awaited_request(now);", ";"),
    "reorder-gap": Mutation("transport/reorder_buffer.cpp", " && runs_[0].psns.first == expected", ""),
    "reorder-bound": Mutation("transport/reorder_buffer.cpp", "bytes_ + cost > RXE_MAX_QP_REORDER", "false"),
    "direct-peer": Mutation("device/exchange.cpp", "if (!are_connected(home, peer->qp_))", "if (false)"),
    "direct-order": Mutation("work/burst.cpp", "is_direct_ = !has_queued;", "is_direct_ = true;"),
    "direct-answer": Mutation("device/exchange.cpp", " || rxe_host_lane_has_queued(from.host)", ""),
    "icrc": Mutation("wire/arrivals.cpp", "reason = Reason::bad_icrc;", ";"),
    "ring-index": Mutation("queue/ring.hpp", "if (produced > mask_)", "if (false)"),
}


def first_failure(command: Command) -> str | None:
    """What the program first complains of, or None if it passes."""
    result = subprocess.run(
        without_randomised_addresses(command), capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode == 0:
        return None
    failed = re.findall(r"\[ +FAILED +\] ([\w/.]+)", result.stdout)
    crashed = re.findall(r"\[ RUN +\] (\S+)", result.stdout)[-1:]
    seeds = re.findall(r"seed \d+", result.stderr)
    return str([*failed, *crashed, *seeds, f"status {result.returncode}"][0])


def build_and_test() -> tuple[str | None, str | None]:
    programs = build_native("unit-mutant", "sim-mutant")
    return (
        first_failure([programs / "unit-mutant", "--gtest_fail_fast"]),
        first_failure([programs / "sim-mutant", "--count", str(SEEDS)]),
    )


def is_caught(name: str) -> bool:
    mutation = MUTATIONS[name]
    file = MUTANT / "core-cpp" / mutation.file
    original = file.read_text()
    if original.count(mutation.right) != 1:
        raise RigError(f"{name}: `{mutation.right}` is not in {mutation.file} exactly once")
    file.write_text(original.replace(mutation.right, mutation.wrong))
    unit, sim = build_and_test()
    file.write_text(original)
    verdict = "caught" if unit or sim else "MISSED"
    print(f"{verdict} {name}: unit tests: {unit or 'pass'}; simulator: {sim or 'passes'}", flush=True)
    return bool(unit or sim)


def check_mutations(names: Sequence[str]) -> bool:
    if unknown := set(names) - set(MUTATIONS):
        raise RigError(f"no mutation is called {min(unknown)}; there are: {' '.join(MUTATIONS)}")
    with locked(MUTANT):
        shutil.rmtree(MUTANT, ignore_errors=True)
        for folder in ("core-cpp", "uapi"):
            shutil.copytree(CHECKOUT / folder, MUTANT / folder, copy_function=shutil.copy)
        configure()
        if failures := [failure for failure in build_and_test() if failure]:
            raise RigError(f"the engine fails with no rule broken: {failures[0]}")
        verdicts = [is_caught(name) for name in names or MUTATIONS]
    print(f"{sum(verdicts)} of {len(verdicts)} broken rules were caught")
    return all(verdicts)
