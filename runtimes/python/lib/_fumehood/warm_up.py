"""Uses everyday parts of the library before the snapshot is taken.

CPython specialises code and fills its caches as it first runs it, which every process would otherwise do again.
"""

_EXERCISE = r"""
import collections, dataclasses, datetime, enum, json, pathlib, re, typing

@dataclasses.dataclass(order=True)
class Item:
    name: str
    count: int = 0
    tags: typing.List[str] = dataclasses.field(default_factory=list)

Colour = enum.Enum("Colour", "red green")
Point = collections.namedtuple("Point", "x y")
json.loads(json.dumps([dataclasses.asdict(Item("a")), Point(1, 2.5)], indent=1))
re.sub(r"^(?P<word>\w+|[0-9a-f]{2,})\s*.?$", r"\1", "text")
collections.Counter("text").most_common(2)
str(pathlib.Path("folder") / "file.txt")
datetime.datetime(2000, 1, 1).isoformat()
re.purge()
"""
_ROUNDS = 3


def run() -> None:
    for _ in range(_ROUNDS):
        exec(_EXERCISE, {"__name__": "__main__"})
