"""The packs beside a native process with the same versions of their libraries."""

import sys
from pathlib import Path

from .contenders import Worker, process
from .report import Report, duration
from .timing import race, timed

# Each with how many times as fast as native it should be.
SHORT = {
    "import numpy and sum an array": (30, "import numpy as np\nprint(np.arange(1000).sum())"),
    "read a 1,000-row CSV, group and print": (
        20,
        "import pandas as pd\nprint(pd.read_csv('sales.csv').groupby('shop')['amount'].sum())",
    ),
    "import scikit-learn and fit a small regression": (
        20,
        "from sklearn.linear_model import LinearRegression\n"
        "print(LinearRegression().fit([[n] for n in range(100)], range(0, 200, 2)).coef_.round(6))",
    ),
    "draw and save a line chart": (
        3,
        "import matplotlib.pyplot as plt\nplt.plot(range(50))\nplt.title('Sales')\nplt.savefig('chart.png')\nprint(1)",
    ),
}

MILLION_ROWS = """
import numpy as np, pandas as pd
chance = np.random.default_rng(1)
sales = pd.DataFrame({"shop": chance.integers(0, 1000, 10**6), "amount": chance.integers(0, 10**6, 10**6)})
shops = pd.DataFrame({"shop": range(1000), "region": np.arange(1000) % 7})
def work(): return sales.merge(shops).sort_values("amount").groupby("region")["amount"].sum().max()
"""
ELEMENT_WISE = """
import numpy as np
a = np.random.default_rng(1).random(10**6)
def work(): return sum(int((np.sqrt(a * a + 2 * a) - np.abs(a - n) > 0.5).sum()) for n in range(20))
"""
MATRICES = """
import numpy as np
a = np.random.default_rng(1).integers(0, 9, (500, 500)).astype(float)
def work(): return [(a @ a)[7, 7] for _ in range(10)][-1]
"""
# Each with how many times native's time it may take.
LONG = {
    "group, join and sort a million rows": (2.5, MILLION_ROWS),
    "element-wise numpy": (2.5, ELEMENT_WISE),
    "multiply 500 by 500 matrices": (8, MATRICES),
}
# The work is timed from inside, since native Python's imports would otherwise flatter fumehood.
CLOCK = "\nimport time\nstarted = time.perf_counter()\nprint(work(), time.perf_counter() - started)"


def measure(report: Report, plain: Worker, with_pack: Worker, directory: Path) -> None:
    directory.mkdir()
    lines = "".join(f"shop{number % 7},{number * 37 % 1000}\n" for number in range(1000))
    (directory / "sales.csv").write_text(f"shop,amount\n{lines}")
    native = process("env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", directory=directory)
    ours, rows = with_pack.batch(work_dir=directory), []
    for name, (target, code) in SHORT.items():
        here, there = race(code, native(code), {"fumehood": ours, "native": timed(native)}, rounds=5).values()
        rows.append([name, duration(here.median), duration(there.median)])
        report.goal(f"Data, {name}: as fast as native", there.median / here.median, at_least=target)
    for name, (bound, code) in LONG.items():
        printed = [(ours(code + CLOCK, 1)[1][0].split(), native(code + CLOCK).split()) for _ in range(5)]
        if len({words[0] for pair in printed for words in pair}) != 1:
            sys.exit(f"{name} printed different results: {printed}")
        inside, outside = (sorted(float(words[1]) for words in side)[2] for side in zip(*printed, strict=True))
        rows.append([name, duration(inside), duration(outside)])
        report.goal(f"Data, {name}: native's time", inside / outside, at_most=bound)
    report.table("The packs", ["Median", "fumehood", "Native"], rows)
    without, beside = race("print(1)", "1", {"without": plain.batch(), "with": with_pack.batch()}).values()
    report.goal("`print(1)` with both packs: the time without them", beside.median / without.median, at_most=1.1)
