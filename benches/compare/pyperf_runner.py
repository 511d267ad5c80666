"""Runs a script of pyperformance's in this process, since pyperf would start others. Both contenders are given this."""

import argparse
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

MIN_SECONDS = 0.03
seconds: list[float] = []


class Runner:
    def __init__(self, **_: object) -> None:
        self.metadata: dict[str, object] = {}
        self.argparser = argparse.ArgumentParser()

    def parse_args(self) -> argparse.Namespace:
        return self.argparser.parse_args([])

    def bench_time_func(self, name: str, function: Callable[..., float], *arguments: object, **_: object) -> None:
        loops = 1
        while (taken := function(loops, *arguments)) < MIN_SECONDS:
            loops *= 4
        seconds.append(taken / loops)

    def bench_func(self, name: str, function: Callable[..., object], *arguments: object, **_: object) -> None:
        def timed(loops: int) -> float:
            started = time.perf_counter()
            for _ in range(loops):
                function(*arguments)
            return time.perf_counter() - started

        self.bench_time_func(name, timed)


def run(source: str) -> None:
    """Prints the geometric mean of the times of the script's benchmarks."""
    pyperf: Any = ModuleType("pyperf")
    pyperf.Runner, pyperf.perf_counter = Runner, time.perf_counter
    sys.modules["pyperf"] = pyperf
    exec(source, {"__name__": "__main__"})
    product = 1.0
    for each in seconds:
        product *= each
    print(product ** (1 / len(seconds)))
