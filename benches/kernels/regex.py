"""The regular expression engine, on a log."""

import re

log = "\n".join(
    f'10.0.{n % 7}.{n % 251} - [12/Mar/2025:10:{n % 60:02}] "GET /p/{n}" {200 + n % 3}' for n in range(10_000)
)
line = re.compile(r'^(\d+(?:\.\d+){3}) - \[([^\]]+)\] "(\w+) (\S+)" (\d{3})$', re.MULTILINE)
print(sum(len(line.findall(log)) + len(re.sub(r"\d+", "N", log)) for _ in range(4)))
