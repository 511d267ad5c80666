"""Each way of running a block, with its defaults."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import eryx
import pydantic_monty
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor

import fumehood

from .timing import Batch, timed

IMAGE = "fumehood-test"
# Finds the python3 and awk that benches/run installed, which are the programs that the sandbox has.
ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "LANG": "C.UTF-8"}


class Worker:
    """fumehood's Rust API, in benches/worker.rs."""

    def __init__(self, program: Path, directory: Path, config: str = "") -> None:
        directory.mkdir()
        (directory / "config.toml").write_text(f'{config}\n[audit]\npath = "audit.jsonl"\n')
        environment = {**os.environ, "WORKER_CONFIG": str(directory / "config.toml")}
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def ask(self, code: str, runs: int, **options: object) -> Any:
        assert self.process.stdin and self.process.stdout
        request = {"code": code, "runs": runs, "language": "python", "tasks": 1, "sessions": "new", **options}
        self.process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def batch(self, **options: object) -> Batch:
        def run(code: str, runs: int) -> tuple[list[float], list[str]]:
            reply = self.ask(code, runs, **options)
            return reply["seconds"], reply["outputs"]

        return run

    def private_bytes(self) -> int:
        """Anonymous memory and page tables."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "VmPTE")))

    def close(self) -> None:
        self.process.communicate()


def package(audit_log: Path) -> Batch:
    dispatcher = fumehood.Dispatcher(approver=fumehood.approve_all, audit_log=audit_log)

    def run(code: str) -> str:
        with dispatcher.session() as session:
            return session.run(code).output

    return timed(run)


def process(*command: str | Path, directory: Path | None = None) -> Callable[[str], str]:
    """A program that takes the code as its last argument."""
    environment = {**ENVIRONMENT, "FUMEHOOD_CACHE_DIR": os.environ["FUMEHOOD_CACHE_DIR"]}
    return lambda code: subprocess.check_output([*command, code], cwd=directory, env=environment, text=True)


def eryx_default() -> Batch:
    return timed(lambda code: eryx.Sandbox().execute(code).stdout_text)


def eryx_factory(imports: list[str]) -> Batch:
    factory = eryx.SandboxFactory(imports=imports)
    return timed(lambda code: factory.create_sandbox().execute(code).stdout_text)


@contextmanager
def monty() -> Iterator[Batch]:
    def run(code: str) -> str:
        printed = pydantic_monty.CollectString()
        with pool.checkout() as session:
            session.feed_run(code, print_callback=printed)
        return str(printed.output)

    with pydantic_monty.Monty() as pool:
        yield timed(run)


def has_docker_image() -> bool:
    try:
        return not subprocess.run(["docker", "image", "inspect", IMAGE], capture_output=True, check=False).returncode
    except FileNotFoundError:
        return False


@contextmanager
def autogen_docker(directory: Path) -> Iterator[tuple[Batch, Batch]]:
    """With a new container for each block, and with one that is running. Stopping one is not timed."""
    directory.mkdir()
    loop = asyncio.new_event_loop()
    started: list[DockerCommandLineCodeExecutor] = []

    def start() -> DockerCommandLineCodeExecutor:
        started.append(DockerCommandLineCodeExecutor(image=IMAGE, work_dir=directory, stop_container=False))
        loop.run_until_complete(started[-1].start())
        return started[-1]

    def run(executor: DockerCommandLineCodeExecutor, code: str) -> str:
        blocks = [CodeBlock(code, "python")]
        return str(loop.run_until_complete(executor.execute_code_blocks(blocks, CancellationToken())).output)

    try:
        warm = start()
        yield timed(lambda code: run(start(), code)), timed(lambda code: run(warm, code))
    finally:
        # Its own stop() waits ten seconds for each.
        names = [executor.container_name for executor in started]
        subprocess.run(["docker", "rm", "--force", *names], capture_output=True, check=False)
