"""Drives the stand-in pool with Microsoft's own client, to show that it speaks the service's protocol.

Usage: autogen_client.py ENDPOINT
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.azure import ACADynamicSessionsCodeExecutor
from azure.core.credentials import AccessToken


class FixedToken:
    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        return AccessToken("valid-autogen", int(time.time()) + 3600)


async def check(endpoint: str, work_dir: Path) -> None:
    executor = ACADynamicSessionsCodeExecutor(endpoint, FixedToken(), work_dir=work_dir)
    never = CancellationToken()

    async def run(code: str) -> tuple[int, str]:
        result = await executor.execute_code_blocks([CodeBlock(code, "python")], never)
        return result.exit_code, result.output

    await executor.start()
    assert await run("x = 6\nprint('hello')") == (0, "hello\n")
    assert await run("x * 7") == (0, "42")
    code, output = await run("1 / 0")
    assert code == 1 and "ZeroDivisionError" in output
    assert "autogen-ext" in await executor.get_available_packages(never)

    (work_dir / "in.txt").write_text("payload")
    await executor.upload_files(["in.txt"], never)
    assert await run("with open('out.txt', 'w') as f: f.write(open('in.txt').read().upper())") == (0, "")
    assert await executor.get_file_list(never) == ["in.txt", "out.txt"]
    await executor.download_files(["out.txt"], never)
    assert (work_dir / "out.txt").read_text() == "PAYLOAD"

    await executor.restart()
    code, output = await run("x")
    assert code == 1 and "NameError" in output
    assert await executor.get_file_list(never) == []
    await executor.stop()


with tempfile.TemporaryDirectory() as directory:
    asyncio.run(check(sys.argv[1], Path(directory)))
