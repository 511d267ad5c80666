"""Running recipes, as many at once as there are cores."""

import concurrent.futures as futures
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import RUNTIMES, BuildError, cache, report, sources
from .recipes import Recipe

CORES = os.cpu_count() or 1
SECONDS_BETWEEN_REPORTS = 30
BASIC_TOOLS = ["bash", "make", "cc", "tar", "xz", "bzip2"]
PACKAGE_OF = {
    "cc": "build-essential",
    "flang-new-19": "flang-19",
    "ninja": "ninja-build",
    "pip": "python3-pip",
    "tclsh": "tcl",
    "xz": "xz-utils",
}


def build(targets: list[Recipe]) -> None:
    wanted = dict.fromkeys(recipe for target in targets if not _built(target) for recipe in target.closure())
    waiting = [recipe for recipe in wanted if not _built(recipe)]
    if not waiting:
        return
    _check_prerequisites(waiting)
    # The recipe with the longest chain behind it starts first.
    waiting.sort(key=lambda recipe: -sum(recipe in other.closure() for other in wanted))
    total, running = len(waiting), dict[futures.Future[None], Recipe]()
    report(f"building {total} steps, with logs in {cache.directory('logs')}")
    with futures.ThreadPoolExecutor(CORES) as pool:
        while waiting or running:
            ready = [recipe for recipe in waiting if all(map(_built, recipe.needs))]
            for recipe in ready[: CORES - len(running)]:
                waiting.remove(recipe)
                report(f"[{total - len(waiting)}/{total}] {recipe.name}")
                running[pool.submit(_run, recipe)] = recipe
            done, _ = futures.wait(running, SECONDS_BETWEEN_REPORTS, futures.FIRST_COMPLETED)
            if not done:
                report(f"still building {' and '.join(recipe.name for recipe in running.values())}")
            for future in done:
                del running[future]
                future.result()


def _built(recipe: Recipe) -> bool:
    return cache.marker_of(recipe).exists()


def _check_prerequisites(recipes: list[Recipe]) -> None:
    tools = dict.fromkeys(BASIC_TOOLS + [tool for recipe in recipes for tool in recipe.tools])
    missing = [tool for tool in tools if not shutil.which(tool)]
    if not importlib.util.find_spec("pip"):
        missing.append("pip")
    if missing:
        packages = " ".join(PACKAGE_OF.get(tool, tool) for tool in missing)
        raise BuildError(f"missing {', '.join(missing)}: on Debian or Ubuntu, run `sudo apt-get install {packages}`")


def _run(recipe: Recipe) -> None:
    out = cache.output_of(recipe)
    with cache.locked(out.name) as lock:
        if _built(recipe):
            return
        work, log = cache.directory("work") / out.name, cache.directory("logs") / f"{out.name}.log"
        for path in (out, work):
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
        for source in recipe.sources:
            archive = cache.directory("downloads") / f"{source.name}-{source.hashes[0][:16]}"
            with cache.locked(archive.name):
                if sources.fetch(source, archive):
                    sources.unpack(source, archive, work / source.name)
        with log.open("w") as output:
            script = subprocess.Popen(
                ["bash", "-euo", "pipefail", recipe.script],
                cwd=work,
                env=_environment(recipe, work),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                umask=0o022,
            )
        _, status, usage = os.wait4(script.pid, 0)
        script.returncode = os.waitstatus_to_exitcode(status)
        if script.returncode:
            tail = "\n".join(line[:200] for line in log.read_text(errors="replace").splitlines()[-25:])
            raise BuildError(f"{recipe.name} failed; {log} ends:\n{tail}")
        cache.marker_of(recipe).touch()
        shutil.rmtree(work, ignore_errors=True)
        report(f"{recipe.name} took {usage.ru_utime + usage.ru_stime:.0f} s of processor time")


def _environment(recipe: Recipe, work: Path) -> dict[str, str]:
    """A fixed environment, so that neither the caller's CFLAGS nor cargo's variables reach a guest."""
    used = {other.name.replace("-", "_"): cache.output_of(other) for other in recipe.closure()[:-1]}
    (work / "tmp").mkdir()
    return {
        **{f"DEP_{name}": str(path) for name, path in used.items()},
        "PATH": os.pathsep.join([*(f"{path}/bin" for path in used.values()), os.environ["PATH"]]),
        "OUT": str(cache.output_of(recipe)),
        "WORK": str(work),
        "RUNTIMES": str(RUNTIMES),
        "HOST_PYTHON": sys.executable,
        "HOME": str(work / "tmp"),
        "TMPDIR": str(work / "tmp"),
        "MAKEFLAGS": f"-j{CORES}",
        "LC_ALL": "C",
        "SOURCE_DATE_EPOCH": "1750000000",
    }
