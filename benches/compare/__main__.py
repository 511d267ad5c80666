"""Run by benches/run, which first builds and installs all that this needs."""

import argparse
import contextlib
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from . import batches, contenders, data, network, pyperformance, repository, workloads
from .contenders import Worker, process
from .report import Report, duration
from .timing import Batch, race, timed

OURS, PACKAGE, NATIVE = "fumehood, Rust", "fumehood, Python package", "native"
ERYX, ERYX_FACTORY = "eryx", "eryx, pre-import factory"
WARM_CONTAINER, OUR_WARM_CONTAINER = "AutoGen Docker, warm container", "fumehood Docker, warm container"


class Benchmark:
    def __init__(self, options: argparse.Namespace, scratch: Path, cleanup: contextlib.ExitStack) -> None:
        self.options, self.scratch, self.cleanup, self.report = options, scratch, cleanup, Report()
        os.environ["FUMEHOOD_CACHE_DIR"] = options.cache or str(scratch / "compiled")
        os.environ["FUMEHOOD_PACKS"] = ""
        started = time.perf_counter()
        subprocess.run([options.command, "prepare"], check=True)
        self.first_compile = time.perf_counter() - started
        self.worker = self.new_worker("wasm")
        self.with_packs = f'[wasm]\npack_dirs = ["{options.packs}"]\n'
        self.native_python = process(sys.executable, "-I", "-S", "-c")
        self.pythons = {
            OURS: self.worker.batch(),
            PACKAGE: contenders.package(scratch / "package.jsonl"),
            ERYX: contenders.eryx_default(),
            ERYX_FACTORY: contenders.eryx_factory(workloads.TYPICAL_IMPORTS),
            NATIVE: timed(self.native_python),
        }

    def new_worker(self, name: str, config: str = "") -> Worker:
        return self.cleanup.enter_context(contextlib.closing(Worker(self.options.worker, self.scratch / name, config)))

    def start_up(self) -> None:
        entrants = {**self.pythons, "Monty": self.cleanup.enter_context(contenders.monty())}
        with contextlib.ExitStack() as containers:
            if contenders.has_docker_image():
                docker = self.new_worker("docker", f'backend = "docker"\n[docker]\nimage = "{contenders.IMAGE}"')
                new, warm = containers.enter_context(contenders.autogen_docker(self.scratch / "autogen"))
                entrants["fumehood Docker, new container"] = docker.batch()
                entrants[OUR_WARM_CONTAINER] = docker.batch(sessions="warm")
                entrants |= {"AutoGen Docker, new container": new, WARM_CONTAINER: warm}
            times = self.report.charted["print(1)"] = race("print(1)", "1", entrants)
        self.report.latencies("`print(1)`", times)
        ours, best_eryx = times[OURS].median, min(times[ERYX].median, times[ERYX_FACTORY].median)
        self.report.goal("`print(1)`: as fast as `python -I -S`", times[NATIVE].median / ours, at_least=75)
        package = times[PACKAGE].median
        self.report.goal("`print(1)` from Python: our time from Rust", package / ours, at_most=1.15)
        self.report.goal("`print(1)` from Python: Monty's time", package / times["Monty"].median, at_most=2)
        self.report.goal("`print(1)`: as fast as eryx at its best", best_eryx / ours, at_least=2)
        if WARM_CONTAINER in times:
            self.report.goal(
                "`print(1)`: as fast as a warm container", times[WARM_CONTAINER].median / ours, at_least=100
            )
            ratio = times[OUR_WARM_CONTAINER].median / times[WARM_CONTAINER].median
            self.report.goal("A warm Docker block: AutoGen's time", ratio, at_most=0.5)

    def typical(self) -> None:
        code, title = workloads.TYPICAL, "A typical block, with eight imports"
        times = self.report.charted[title] = race(code, self.native_python(code), self.pythons)
        self.report.latencies(title, times)
        self.report.goal("Typical block: as fast as native", times[NATIVE].median / times[OURS].median, at_least=30)

    def compute(self) -> None:
        entrants = {name: self.pythons[name] for name in (NATIVE, OURS, ERYX)}
        # Each one's start is taken off, since native Python's would otherwise flatter the others.
        start = race("print(1)", "1", entrants, rounds=3)
        rows, ratios = [], dict[str, list[float]]({OURS: [], ERYX: []})
        for kernel in workloads.KERNELS:
            code = kernel.read_text()
            times = race(code, self.native_python(code), entrants, rounds=9, seconds_per_turn=0)
            work = {name: times[name].median - start[name].median for name in entrants}
            for name, values in ratios.items():
                values.append(work[name] / work[NATIVE])
            rows.append([kernel.stem, duration(work[NATIVE]), *(f"{it[-1]:.2f}" for it in ratios.values())])
        ours, eryx = map(statistics.geometric_mean, ratios.values())
        rows.append(["geometric mean", "", f"{ours:.2f}", f"{eryx:.2f}"])
        self.report.table("Compute", ["Kernel", "Native", "fumehood ÷ native", "eryx ÷ native"], rows)
        self.report.goal("Compute: native's time", ours, at_most=1.6)
        self.report.goal("Compute, the worst kernel: native's time", max(ratios[OURS]), at_most=2.2)
        self.report.goal("Compute: as fast as eryx", eryx / ours, at_least=1.1)

    def pyperformance(self) -> None:
        pyperformance.measure(self.report, self.worker, self.scratch / "benchmark.py")

    def shell(self) -> None:
        logs = self.scratch / "logs"
        logs.mkdir()
        workloads.write_large_log(logs)
        native = process("bash", "-c", directory=logs)
        entrants = {OURS: self.worker.batch(language="bash", work_dir=logs), NATIVE: timed(native)}
        blocks = {"three-stage pipeline": workloads.PIPELINE, "pipeline through Python": workloads.CALLS_PYTHON}
        rows = []
        for name, code in (blocks | workloads.LARGE_INPUT).items():
            ours, theirs = race(code, native(code), entrants, rounds=5).values()
            rows.append([name, *(f"{duration(it.median)} ({duration(it.p99)})" for it in (ours, theirs))])
            if name in blocks:
                target = 1 if code == workloads.PIPELINE else 5
                self.report.goal(f"Shell, {name}: as fast as native", theirs.median / ours.median, at_least=target)
            else:
                limit = 3 if name == "sort" else 1.8
                self.report.goal(f"Shell, {name}: native's time", ours.median / theirs.median, at_most=limit)
        self.report.table("Shell", ["Median (p99)", "fumehood", "Native"], rows)

    def repository(self) -> None:
        repository.measure(self.report, self.worker, self.scratch / "repository")

    def command(self) -> None:
        ours = process(self.options.command, "run", "--yes", "--audit-log", self.scratch / "command.jsonl", "-c")
        entrants = {"`fumehood run -c`": timed(ours), "`python -c`": timed(process(sys.executable, "-c"))}
        times = race("print(1)", "1", entrants)
        self.report.latencies("A whole process", times)
        command, python = times.values()
        self.report.goal("`fumehood run`: as fast as `python -c`", python.median / command.median, at_least=1)

    def density(self) -> None:
        rates: dict[int, list[float]] = {1: [], 2: []}
        for _ in range(7):
            for tasks, values in rates.items():
                reply = self.worker.ask("print(1)", 1000, tasks=tasks)
                assert reply["outputs"] == ["1\n"]
                values.append(1000 * tasks / reply["wall"])
        one, two = map(statistics.median, rates.values())
        self.report.goal(f"Two cores: one's {one:,.0f} blocks a second", two / one, at_least=1.7)

        worker = self.new_worker("idle")
        worker.ask("print(1)", 1)
        before = worker.private_bytes()
        assert worker.ask("x = 1; print(x)", 1000, sessions="kept")["outputs"] == ["1\n"]
        each = (worker.private_bytes() - before) / 1000 / 2**20
        self.report.goal("1,000 idle stateful sessions: private memory of each", each, at_most=1.5, unit="MiB")

    def batches(self) -> None:
        batches.measure(self.report, self.worker, self.options.command, self.scratch / "batches")

    def crowd(self) -> None:
        batches.measure_crowd(self.report, self.worker)

    def scaling(self) -> None:
        def growth(what: str, at_most: float, of_size: Callable[[int], Batch]) -> None:
            small, large = race("import json; print(1)", "1", {"1": of_size(1), "10": of_size(10)}, rounds=5).values()
            self.report.goal(f"Ten times {what}: the cost", large.median / small.median, at_most=at_most)

        def with_output(size: int) -> Batch:
            def batch(_: str, runs: int) -> tuple[list[float], list[str]]:
                reply = self.worker.ask(f"for _ in range({size}0_000): print('x' * 99)\nprint(1)", runs)
                return reply["seconds"], [output[-2:] for output in reply["outputs"]]

            return batch

        def with_files(size: int) -> Batch:
            directory = self.scratch / f"files-{size}"
            directory.mkdir()
            for number in range(1000 * size):
                (directory / f"{number}.txt").touch()
            return self.worker.batch(work_dir=directory)

        def with_log(size: int) -> Batch:
            worker = self.new_worker(f"log-{size}")
            worker.ask("print(1)", 2000 * size)
            return worker.batch()

        growth("the output (1 MB, 10 MB)", 10, with_output)
        growth("the files in the work directory (1,000, 10,000)", 10, with_files)
        growth("the audit log's length (2,000 blocks, 20,000)", 1.1, with_log)

    def sizes(self) -> None:
        compiled = sum(file.stat().st_size for file in Path(os.environ["FUMEHOOD_CACHE_DIR"]).iterdir())
        installing, first = self.first_result()
        self.report.goal("From the installed wheel to the first result", first, at_most=3, unit="s")
        rows = [
            ["Installing the wheel with pip", duration(installing)],
            ["Its first result, with an empty cache", duration(first)],
            ["First run's compilation, without a wheel", duration(self.first_compile)],
            ["Compiled code on disk", f"{compiled / 1e6:.0f} MB"],
            ["Wheel", f"{self.options.wheel.stat().st_size / 1e6:.1f} MB"],
        ]
        self.report.table("Installation", ["", ""], rows)

    def first_result(self) -> tuple[float, float]:
        site, started = self.scratch / "site", time.perf_counter()
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*pip, site, self.options.wheel], check=True, stderr=subprocess.DEVNULL)
        installed = time.perf_counter()
        environment = {"PYTHONPATH": str(site), "HOME": str(self.scratch / "home")}
        run = [sys.executable, "-m", "fumehood", "run", "--yes", "-c", "print(1)"]
        assert subprocess.check_output(run, env=environment) == b"1\n"
        return installed - started, time.perf_counter() - installed

    def packs(self) -> None:
        started = time.perf_counter()
        packs = {**os.environ, "FUMEHOOD_PACKS": str(self.options.packs)}
        subprocess.run([self.options.command, "prepare"], check=True, env=packs)
        rows = [["Their compilation", duration(time.perf_counter() - started)]]
        worker = self.new_worker("pack", self.with_packs)
        data.measure(self.report, self.worker, worker, self.scratch / "data")
        rows += [[it.name, f"{it.stat().st_size / 1e6:.1f} MB"] for it in sorted(self.options.packs.iterdir())]
        self.report.table("Installing the packs", ["", ""], rows)

    def network(self) -> None:
        network.measure(self.report, lambda it: self.new_worker("net", self.with_packs + it), self.scratch / "https")


def machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    bash = process("bash", "-c")("echo ${BASH_VERSION%(*}").strip()
    linux = platform.release().split("-")[0]
    return (
        f"{os.cpu_count()} cores ({model[0] if model else platform.machine()}), Linux {linux}; "
        f"CPython {platform.python_version()}, bash {bash}, eryx {version('pyeryx')}, "
        f"Monty {version('pydantic-monty')}, AutoGen {version('autogen-ext')}."
    )


def main() -> None:
    parts = [
        "start_up",
        "typical",
        "compute",
        "pyperformance",
        "shell",
        "repository",
        "command",
        "density",
        "batches",
        "crowd",
        "scaling",
        "sizes",
        "packs",
        "network",
    ]
    parser = argparse.ArgumentParser(prog="benches/run", description="Measure fumehood beside its peers.")
    for name in ("--worker", "--command", "--wheel", "--packs"):
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=parts, help="measure these parts, and leave the docs alone")
    parser.add_argument("--cache", help="use this directory of compiled code, and leave the docs alone")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as cleanup:
        benchmark = Benchmark(options, Path(scratch), cleanup)
        for part in options.only or parts:
            getattr(benchmark, part)()
    if not options.only and not options.cache:
        benchmark.report.write(machine())


main()
