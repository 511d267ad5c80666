"""Many blocks: in a batch, and in many sessions at once."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fumehood

from .contenders import Worker, process
from .report import Report
from .timing import Times

BLOCKS = 100_000
NATIVE_BLOCKS = 500
SESSIONS = 64


def codes(count: int) -> Iterator[str]:
    return (f"print({number})" for number in range(count))


def follow(outputs: Iterable[str], private_bytes: Callable[[], int]) -> tuple[int, int]:
    """Checks each output. Returns the memory after the first tenth, and the most at any later tenth."""
    sizes, count = [], 0
    for count, output in enumerate(outputs, 1):
        assert output == f"{count - 1}\n", output
        if count % (BLOCKS // 10) == 0 and count < BLOCKS:
            sizes.append(private_bytes())
    assert count == BLOCKS
    return sizes[0], max(sizes[1:])


def private_bytes_of(pid: int) -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def measure(report: Report, worker: Worker, command: Path, directory: Path) -> None:
    directory.mkdir()

    def package() -> tuple[int, int]:
        dispatcher = fumehood.Dispatcher(fumehood.approve_all, audit_log=directory / "package.jsonl")
        outcomes = dispatcher.run_many(codes(BLOCKS), progress=False)
        return follow((it.output for it in outcomes), lambda: private_bytes_of(os.getpid()))

    def of_command() -> tuple[int, int]:
        line: list[str | Path] = [command, "batch", "--yes", "--audit-log", directory / "command.jsonl", blocks]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as batch:
            assert batch.stdout
            return follow((json.loads(it)["output"] for it in batch.stdout), lambda: private_bytes_of(batch.pid))

    blocks = directory / "blocks.jsonl"
    blocks.write_text("".join(json.dumps({"code": code}) + "\n" for code in codes(BLOCKS)))
    rust = BLOCKS / worker.ask("print({})", BLOCKS, sessions="batch")["wall"]
    started = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outputs = list(pool.map(process(sys.executable, "-I", "-S", "-c"), codes(NATIVE_BLOCKS)))
    native = NATIVE_BLOCKS / (time.perf_counter() - started)
    assert outputs == [f"{number}\n" for number in range(NATIVE_BLOCKS)]

    rows = [["`Dispatcher::run_many` in Rust", f"{rust:,.0f}", "", ""]]
    for name, run in ("`run_many` in Python", package), ("`fumehood batch`", of_command):
        started = time.perf_counter()
        early, late = run()
        rate = BLOCKS / (time.perf_counter() - started)
        rows.append([name, f"{rate:,.0f}", f"{early / 2**20:.1f} MiB", f"{late / 2**20:.1f} MiB"])
        report.goal(f"Batch, {name}: the Rust library's rate", rate / rust, at_least=0.9)
        report.goal(f"Batch, {name}: the rate of native processes", rate / native, at_least=30)
        report.goal(f"Batch, {name}: growth of memory after a tenth", (late - early) / 2**20, at_most=2, unit="MiB")
    rows.append(["a pool that starts `python -I -S` for each", f"{native:,.0f}", "", ""])
    report.table("Batches", ["100,000 blocks", "Blocks a second", "Memory after a tenth", "Most thereafter"], rows)


def measure_crowd(report: Report, worker: Worker) -> None:
    results = {}
    for name, spinning in ("all run `print(1)`", 0), ("half do, and half spin", SESSIONS // 2):
        reply = worker.ask("print(1)", 10 if spinning else 100, tasks=SESSIONS - spinning, spinning=spinning)
        assert reply["outputs"] == ["1\n"]
        results[name] = Times(reply["seconds"])
    report.latencies(f"{SESSIONS} sessions at once", results)
