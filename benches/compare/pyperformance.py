"""pyperformance's benchmarks that need only the standard library. Nothing in fumehood is tuned on them."""

import statistics
import sys
from importlib.metadata import distribution
from pathlib import Path

from .contenders import Worker, process
from .report import Report, duration

NAMES = """
    chaos comprehensions coroutines deepcopy deltablue fannkuch float generators go hexiom json_dumps json_loads
    meteor_contest nbody nqueens pidigits raytrace regex_effbot regex_v8 richards scimark spectral_norm unpack_sequence
""".split()  # noqa: SIM905
ROUNDS = 3


def measure(report: Report, worker: Worker, script: Path) -> None:
    suite = Path(str(distribution("pyperformance").locate_file("pyperformance/data-files/benchmarks")))
    runner = Path(__file__).with_name("pyperf_runner.py").read_text()
    native = process(sys.executable, "-I", "-S")
    rows, ratios = [], []
    for name in NAMES:
        code = f"{runner}\nrun({(suite / f'bm_{name}/run_benchmark.py').read_text()!r})"
        script.write_text(code)
        turns = [(float(worker.ask(code, 1)["outputs"][0]), float(native(str(script)))) for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        ratios.append(ours / theirs)
        rows.append([name, duration(theirs), f"{ratios[-1]:.2f}"])
    rows.append(["geometric mean", "", f"{statistics.geometric_mean(ratios):.2f}"])
    report.table("pyperformance", ["Benchmark", "Native", "fumehood ÷ native"], rows)
