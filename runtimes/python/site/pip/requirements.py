"""Whether a requirement is met by what is installed. What cannot be judged counts as unmet."""

import operator
import re
from importlib import metadata

_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[([\w\s,.-]*)\])?\s*\(?([<>=!~][\w\s<>=!~.,*+]*)?\)?\s*")
_CLAUSE = re.compile(r"\s*(~=|==|!=|<=|>=|<|>)\s*(\S+)\s*")
_RELEASE = re.compile(r"(\d+(?:\.\d+)*)(\.post\d+)?")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "~=": operator.ge}


class Unmet(Exception):
    pass


def read_file(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig") as file:
        lines = [
            re.sub(r"(^|\s)#.*|\s--hash\S+", "", line).strip() for line in file.read().replace("\\\n", "").split("\n")
        ]
    return [line for line in lines if line]


def check(requirement: str) -> metadata.Distribution:
    """The distribution that meets `requirement`. Its environment marker is taken to hold."""
    parts = _REQUIREMENT.fullmatch(requirement.partition(";")[0])
    if not parts:
        raise Unmet(f"{requirement} is not the name of an installed package")
    name, extras, clauses = parts.groups("")
    try:
        found = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise Unmet(f"{name} is not installed") from None
    if clauses and not all(_holds(clause, found.version) for clause in clauses.split(",")):
        raise Unmet(f"{requirement} is wanted, but {name} {found.version} is installed")
    for extra in re.findall(r"[\w.-]+", extras):
        for needed in found.requires or ():
            if re.fullmatch(rf"""\s*extra\s*==\s*["']{re.escape(extra)}["']\s*""", needed.partition(";")[2]):
                check(needed)
    return found


def _holds(clause: str, installed: str) -> bool:
    parts = _CLAUSE.fullmatch(clause)
    if not parts:
        return False
    relation, wanted = parts.groups()
    have, want = _release(installed), _release(wanted.removesuffix(".*"))
    if not have or not want:
        return relation in ("==", ">=", "<=", "~=") if installed == wanted else relation == "!="
    width = max(len(have), len(want))
    have, padded = (release + (0,) * (width - len(release)) for release in (have, want))
    if relation in ("==", "!="):
        return (have[: len(want)] == want if wanted.endswith(".*") else have == padded) == (relation == "==")
    return _ORDERS[relation](have, padded) and (relation != "~=" or have[: len(want) - 1] == want[:-1])


def _release(version: str) -> tuple[int, ...]:
    parts = _RELEASE.fullmatch(version)
    return tuple(map(int, parts[1].split("."))) if parts else ()
