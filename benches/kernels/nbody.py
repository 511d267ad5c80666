"""Floating point and list indexing: five bodies under gravity."""


def advance(bodies: list[list[float]], step: float) -> None:
    for index, a in enumerate(bodies):
        for b in bodies[index + 1 :]:
            dx, dy, dz = a[0] - b[0], a[1] - b[1], a[2] - b[2]
            pull = step * (dx * dx + dy * dy + dz * dz) ** -1.5
            a[3] -= dx * b[6] * pull
            a[4] -= dy * b[6] * pull
            a[5] -= dz * b[6] * pull
            b[3] += dx * a[6] * pull
            b[4] += dy * a[6] * pull
            b[5] += dz * a[6] * pull
    for body in bodies:
        body[0] += step * body[3]
        body[1] += step * body[4]
        body[2] += step * body[5]


system = [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 40.0]]
system += [[5.0 * n, 0.0, 0.1 * n, 0.0, (8 / n) ** 0.5, 0.0, 0.01 / n] for n in range(1, 5)]
for _ in range(15_000):
    advance(system, 0.01)
print(f"{system[1][0]:.4f}")
