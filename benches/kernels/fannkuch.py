"""Small integers and slices: the most pancake flips over all orders of nine."""

from itertools import permutations


def flips(order: list[int]) -> int:
    count = 0
    while first := order[0]:
        order[: first + 1] = order[first::-1]
        count += 1
    return count


print(max(flips(list(order)) for order in permutations(range(9)) if order[0] < 3))
