"""Interleaved measurement, with every output checked."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

# Runs some code a number of times, back to back. Returns the seconds of each run and the outputs.
Batch = Callable[[str, int], tuple[list[float], list[str]]]


@dataclass
class Times:
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def p99(self) -> float:
        return sorted(self.seconds)[round(0.99 * (len(self.seconds) - 1))]


def timed(run: Callable[[str], str]) -> Batch:
    def batch(code: str, runs: int) -> tuple[list[float], list[str]]:
        seconds, outputs = [], []
        for _ in range(runs):
            started = time.perf_counter()
            outputs.append(run(code))
            seconds.append(time.perf_counter() - started)
        return seconds, outputs

    return batch


def race(
    code: str, expected: str, contenders: dict[str, Batch], *, rounds: int = 10, seconds_per_turn: float = 0.2
) -> dict[str, Times]:
    """Take turns, so that a change in the machine's speed falls on all alike."""
    runs = {}
    for name, batch in contenders.items():
        seconds, _ = batch(code, 1)  # Warms it up, and shows how many runs fill a turn.
        if seconds[0] < seconds_per_turn:
            seconds, _ = batch(code, 3)
        runs[name] = max(1, min(500, int(seconds_per_turn / min(seconds))))
    results = {name: Times([]) for name in contenders}
    for _ in range(rounds):
        for name, batch in contenders.items():
            seconds, outputs = batch(code, runs[name])
            if wrong := {output.strip() for output in outputs} - {expected.strip()}:
                sys.exit(f"{name} printed {wrong.pop()[:300]!r}, not {expected[:300]!r}")
            results[name].seconds += seconds
    return results
