"""A reward function for code tasks: the share of its test cases that a program passes.

It takes a `fumehood.Dispatcher` or a `fumehood.ray.Dispatcher`. Run this file with the argument `ray` for the latter.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Sequence

import fumehood

Case = tuple[str, str]
"""A standard input, and the output that is right for it."""


def rewards(
    run_many: Callable[[Iterable[fumehood.Job]], Iterable[fumehood.Outcome]],
    samples: Sequence[tuple[str, Sequence[Case]]],
) -> list[float | None]:
    """A reward for each program, or None where the sandbox could not judge it. Leave those out of training."""
    outcomes = iter(run_many(fumehood.Job(code, stdin=stdin) for code, cases in samples for stdin, _ in cases))
    scores = [_score(list(itertools.islice(outcomes, len(cases))), cases) for _, cases in samples]
    assert next(outcomes, None) is None
    return scores


def _score(outcomes: list[fumehood.Outcome], cases: Sequence[Case]) -> float | None:
    # A busy machine can bring a timeout about. Running out of fuel depends on the program alone.
    if not cases or any(it.status in ("lost", "timeout", "denied", "cancelled") for it in outcomes):
        return None
    pairs = list(zip(outcomes, cases, strict=True))
    # The limit on output may have cut a right answer.
    if any(it.truncated and len(wanted) > len(it.stdout) // 2 for it, (_, wanted) in pairs):
        return None
    return sum(it.ok and it.stdout.rstrip("\n") == wanted.rstrip("\n") for it, (_, wanted) in pairs) / len(cases)


def main() -> None:
    limits: fumehood.Limits = {"fuel": 2_000_000_000, "timeout": 60, "memory": "1GiB", "max_output": "16MiB"}
    cases = [("40 2", "42"), ("2 2", "4")]
    programs = [
        "print(sum(map(int, input().split())))",
        "a, b = map(int, input().split()); print(a * b)",
        "while True: pass",
    ]
    samples = [(program, cases) for program in programs]
    if sys.argv[1:] == ["ray"]:
        import ray

        from fumehood.ray import Dispatcher

        ray.init()
        with Dispatcher(fumehood.approve_all, limits=limits) as cluster:
            print(rewards(cluster.run_many, samples))
    else:
        print(rewards(fumehood.Dispatcher(fumehood.approve_all, limits=limits).run_many, samples))


if __name__ == "__main__":
    main()
