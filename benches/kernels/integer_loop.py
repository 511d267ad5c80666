"""Nothing but the interpreter's dispatch: the longest Collatz chain."""


def longest(limit: int) -> int:
    best = 0
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = 3 * n + 1 if n & 1 else n >> 1
            steps += 1
        best = max(best, steps)
    return best


print(longest(20_000))
