"""Function calls and generators: the power method on an implicit matrix."""


def entry(i: int, j: int) -> float:
    return 1.0 / ((i + j) * (i + j + 1) // 2 + i + 1)


def times_gram(vector: list[float]) -> list[float]:
    rows = range(len(vector))
    middle = [sum(entry(i, j) * x for j, x in enumerate(vector)) for i in rows]
    return [sum(entry(j, i) * x for j, x in enumerate(middle)) for i in rows]


before = after = [1.0] * 150
for _ in range(14):
    before, after = after, times_gram(after)
print(f"{(sum(a * b for a, b in zip(after, before, strict=True)) / sum(b * b for b in before)) ** 0.5:.6f}")
