"""Strings, dictionaries and sorting: word frequencies."""

text = " ".join(f"Word{n * n % 4999}" for n in range(100_000))
counts: dict[str, int] = {}
for _ in range(5):
    for word in text.lower().split():
        counts[word] = counts.get(word, 0) + 1
print(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:2])
