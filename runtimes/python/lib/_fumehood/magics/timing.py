"""The magics that time code."""

import ast
import re
import resource
import statistics
import time
import timeit
from dataclasses import dataclass

from .. import cell
from ..cell import UsageError
from .registry import Call, magic

# The least time of one run of %timeit. IPython's ten times as much would spend much of a block's time and fuel.
_RUN_SECONDS = 0.02
_TIMEIT_OPTION = re.compile(r"-([nrp])\s*(\d+)\s*|-([oqtc]+)(?:\s+|$)")


@magic("%time", "%%time", takes_code=True)
def time_once(call: Call) -> object:
    if call.line and call.body is not None:
        raise UsageError("%%time takes no code on its own line.")
    before, began = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    try:
        if call.body is not None:
            return call.run_body()
        # Indented, the statement counts as rewritten, so a traceback underlines no wrong part of its line.
        return cell.run(call.placed(f" {call.line}", is_body=False), call.path, call.names, call.local_names)
    finally:
        wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
        user, system = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
        print(f"CPU times: user {_duration(user)}, sys: {_duration(system)}, total: {_duration(user + system)}")
        print(f"Wall time: {_duration(wall)}")


@dataclass
class TimeitResult:
    """What `%timeit -o` returns. `timings` are the seconds of one loop, in each run."""

    loops: int
    all_runs: list[float]
    digits: int

    def __post_init__(self) -> None:
        self.repeat = len(self.all_runs)
        self.timings = [seconds / self.loops for seconds in self.all_runs]
        self.best, self.worst = min(self.timings), max(self.timings)
        self.average, self.stdev = statistics.fmean(self.timings), statistics.pstdev(self.timings)

    def __str__(self) -> str:
        spread = f"{_duration(self.average, self.digits)} ± {_duration(self.stdev, self.digits)}"
        runs, loops = _counted(self.repeat, "run"), _counted(self.loops, "loop")
        return f"{spread} per loop (mean ± std. dev. of {runs}, {loops} each)"

    def __repr__(self) -> str:
        return f"<TimeitResult : {self}>"


@magic("%timeit", "%%timeit", takes_code=True)
def time_repeatedly(call: Call) -> TimeitResult | None:
    """In the cell form, the code on the magic's own line prepares each run and is not timed."""
    numbers, flags, line = {"n": 0, "r": 7, "p": 3}, "", call.line
    while found := _TIMEIT_OPTION.match(line):
        numbers.update({found[1]: int(found[2])} if found[1] else {})
        flags += found[3] or ""
        line = line[found.end() :]
    setup, statement = ("", line) if call.body is None else (line, call.body)
    if not statement.strip():
        raise UsageError(f"{call.name} needs code to time.")

    def as_python(code: str) -> str:
        return ast.unparse(cell.parse(code, "<timed code>", call.names)[1]) or "pass"

    timer = timeit.Timer(as_python(statement), as_python(setup), globals={**call.names, **call.local_names})
    loops = numbers["n"] or 1
    while not numbers["n"] and timer.timeit(loops) < _RUN_SECONDS:
        loops *= 10
    result = TimeitResult(loops, timer.repeat(max(numbers["r"], 1), loops), numbers["p"])
    if "q" not in flags:
        print(result)
    return result if "o" in flags else None


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _duration(seconds: float, digits: int = 3) -> str:
    if seconds >= 60:
        return "{}min {}s".format(*divmod(round(seconds), 60))
    units = [("s", 1), ("ms", 1e3), ("μs", 1e6), ("ns", 1e9)]
    unit, scale = next((unit for unit in units if seconds * unit[1] >= 1), units[-1])
    return f"{float(f'{seconds * scale:.{digits}g}'):g} {unit}"
