"""The C encoder and decoder."""

import json

records = [{"id": n, "name": f"item {n}", "price": n / 8, "tags": ["a", "b"], "stock": None} for n in range(2000)]
print(sum(len(json.loads(json.dumps(records))) for _ in range(30)))
