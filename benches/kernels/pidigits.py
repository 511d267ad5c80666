"""Large integers: digits of pi by Machin's formula."""


def arctan_of_inverse(x: int, one: int) -> int:
    total = term = one // x
    divisor = 1
    while term:
        term //= x * x
        divisor += 2
        total += term // divisor if divisor % 4 == 1 else -(term // divisor)
    return total


scale = 10**14_000
print((16 * arctan_of_inverse(5, scale) - 4 * arctan_of_inverse(239, scale)) // 10**13_000 % 10**12)
