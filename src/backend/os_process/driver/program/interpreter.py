"""Sets an ipykernel up to behave as the notebook on wasm does, and to listen on no port."""

from __future__ import annotations

import json
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

from _fumehood import notebook_rules

# A broadcast of our own: what a cell that has ended would have exited with, as a script.
EXIT_CODE = "exit_code"


def serve(connection_file: str, work_dir: str) -> None:
    """ipykernel is imported only here, since a session that keeps nothing but its shell need not have it."""
    from ipykernel import iostream, kernelapp
    from tornado.ioloop import IOLoop
    from traitlets.config import Config

    class Broadcaster(iostream.IOPubThread):
        def __init__(self, socket: object, **options: object) -> None:
            # The pipe for forked children is a TCP port. Their output needs none, since it goes to ours.
            super().__init__(socket, **{**options, "pipe": False})

    class Application(kernelapp.IPKernelApp):
        def init_heartbeat(self) -> None:
            """The driver watches the process itself."""

    vars(kernelapp)["IOPubThread"] = Broadcaster
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.xmode = "Plain"
    config.InteractiveShell.display_page = True
    # With no stream class, output goes straight to the pipes, in order with that of child processes.
    app: Any = Application.instance(config=config, connection_file=connection_file, outstream_class=None)
    app.initialize([])
    report_ends(app.shell, app.kernel)
    run_commands_plainly(app.shell)
    forgive_failed_forms(app.shell)
    app.shell.display_pub.register_hook(print_text)
    app.shell.displayhook.register_hook(print_text)
    os.chdir(work_dir)
    app.shell.user_ns["_dh"][:] = [Path(work_dir)]  # Where `%cd -` goes back to.
    sys.path.insert(0, work_dir)
    IOLoop.current().add_callback(wake_on_signals)
    app.start()


def report_ends(shell: Any, kernel: Any) -> None:
    """ipykernel flushes the streams as it shows an error and as it answers, and never answers if that fails."""
    show_traceback = shell.showtraceback

    def show_error(*arguments: Any, **options: Any) -> None:
        notebook_rules.flush_or_reopen_streams()
        show_traceback(*arguments, **options)

    def end_cell(result: Any) -> None:
        notebook_rules.flush_or_reopen_streams()
        error = result and (result.error_before_exec or result.error_in_exec)
        code = notebook_rules.exit_code(error) if isinstance(error, SystemExit) else int(error is not None)
        kernel.send_response(kernel.iopub_socket, EXIT_CODE, {"code": code})

    notebook_rules.keep_spare_streams()
    shell.showtraceback = show_error
    shell.events.register("post_run_cell", end_cell)
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    warnings.filterwarnings("ignore", "To exit: use")


def run_commands_plainly(shell: Any) -> None:
    """IPython would give a `!command` a terminal, and so colours, columns and CRLF."""

    def system(command: str) -> None:
        shell.user_ns["_exit_code"] = notebook_rules.run_command(shell.var_expand(command, depth=1))

    shell.system = system
    for name in "CLICOLOR", "CLICOLOR_FORCE", "FORCE_COLOR":
        os.environ.pop(name, None)


def forgive_failed_forms(shell: Any) -> None:
    """Of a displayed object's forms, only its text must not fail. IPython reports each failure as a traceback."""
    make_forms = shell.display_formatter.format

    def make_sound_forms(item: object, *arguments: Any, **options: Any) -> Any:
        errors: list[BaseException] = []
        show_error, shell.showtraceback = shell.showtraceback, lambda info: errors.append(info[1])
        try:
            forms, metadata = make_forms(item, *arguments, **options)
        finally:
            shell.showtraceback = show_error
        if errors and "text/plain" not in forms:
            forms["text/plain"] = repr(item)
        try:
            json.dumps(forms.get("application/json"))
        except (TypeError, ValueError) as error:
            errors.append(error)
            del forms["application/json"]
        for failure in errors:
            notebook_rules.report_failed_form(failure)
        return forms, metadata

    shell.display_formatter.format = make_sound_forms


def print_text(message: dict[str, Any]) -> dict[str, Any]:
    """Puts a displayed object's text in its place among what the block prints."""
    if (text := message["content"].get("data", {}).get("text/plain")) is not None:
        print(text)
    return message


def wake_on_signals() -> None:
    """A loop with any signal handler wakes at every signal. Otherwise a cell that awaits misses an interruption."""
    import asyncio

    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, lambda: None)
