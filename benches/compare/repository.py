"""git and a search on a repository of 5,000 files, beside the native programs."""

from pathlib import Path

from .contenders import Worker, process
from .report import Report, duration
from .timing import race, timed

COMMANDS = ["git status --short", "git diff", "rg -n 'limit_4.97' . | sort", "grep -rn 'limit_4.97' src | sort"]
COMMIT = "git init -q . && git add . && git -c user.name=Bench -c user.email=bench@example.invalid commit -qm first"


def measure(report: Report, worker: Worker, directory: Path) -> None:
    files = [directory / f"src/part{number // 500}/group{number // 25}/module{number}.py" for number in range(5000)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        steps = (f"def step_{step}(value):\n    return min(value, limit_{number}) + {step}\n\n" for step in range(60))
        file.write_text("".join(steps))
    native = process("bash", "-c", directory=directory)
    # git reads a file again for as long as it is no older than the index.
    native(f"sleep 1 && {COMMIT} && git gc -q")
    for file in files[::250]:
        file.write_text(file.read_text().replace("+ 7\n", "- 7\n"))
    entrants = {
        "fumehood": worker.batch(language="bash", work_dir=directory),
        "in review": worker.batch(language="bash", work_dir=directory, review=True),
        "native": timed(native),
    }
    rows = []
    for code in COMMANDS:
        program = code.split()[0]
        ours, in_review, theirs = race(code, native(code), entrants, rounds=5).values()
        name = f"`{' '.join(code.split()[: 2 if program == 'git' else 1])}`"
        rows.append([name, *(duration(it.median) for it in (ours, in_review, theirs))])
        report.goal(f"Repository, {name}: native's time", ours.median / theirs.median, at_most=3)
        report.goal(f"Repository, {name} in review: native's time", in_review.median / theirs.median, at_most=3)
    report.table("A repository of 5,000 files", ["Median", "fumehood", "In review mode", "Native"], rows)
