"""The blocks that are timed."""

import random
from pathlib import Path

KERNELS = sorted((Path(__file__).parent.parent / "kernels").glob("*.py"))

TYPICAL_IMPORTS = ["json", "re", "csv", "dataclasses", "typing", "datetime", "collections", "pathlib"]
TYPICAL = """
import csv, json, re
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import PurePosixPath
from typing import Optional

@dataclass
class Order:
    day: str
    units: int
    note: Optional[str] = None

rows = csv.reader(["2025-03-03,12", "2025-03-04,5"])
orders = [Order(date.fromisoformat(day).strftime("%A"), int(units)) for day, units in rows]
print(json.dumps([asdict(order) for order in orders]), Counter(re.findall("[aeiou]", orders[1].day)))
print(PurePosixPath("a/b.csv").suffix)
"""

PIPELINE = "printf '%s\\n' pear apple pear fig | sort | uniq -c"
CALLS_PYTHON = "echo 20 | python3 -c 'print(int(input()) + 22)' | tr 4 5"

LARGE_INPUT = {
    "bash loop": "total=0; for ((i = 0; i < 100000; i++)); do total=$((total + i % 7)); done; echo $total",
    "sort": "sort -k2 large.log | tail -n 1",
    "grep": "grep -cE 'item[0-9]*7 (GET|PUT)' large.log",
    "awk": "awk '{ total[$3] += $4 } END { print total[\"GET\"] }' large.log",
}


def write_large_log(directory: Path) -> None:
    """About 11 MB."""
    chance = random.Random(1)
    methods = ["GET", "PUT", "POST"]
    lines = (f"{n} item{chance.randrange(10**9)} {methods[n % 3]} {n % 997}\n" for n in range(400_000))
    (directory / "large.log").write_text("".join(lines))
