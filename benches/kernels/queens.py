"""Recursion and sets: count the ways to place ten queens."""


def place(row: int, columns: set[int], rising: set[int], falling: set[int]) -> int:
    if row == 10:
        return 1
    total = 0
    for column in range(10):
        if column not in columns and row + column not in rising and row - column not in falling:
            total += place(row + 1, columns | {column}, rising | {row + column}, falling | {row - column})
    return total


print(sum(place(0, set(), set(), set()) for _ in range(2)))
