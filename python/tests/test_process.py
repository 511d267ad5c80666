"""Signals, forks, the interpreter's exit and the installed command."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import fumehood
from support import COMMAND, PATIENCE, eventually, python, run, statuses, temporary_files

SESSION = "session = fumehood.Dispatcher(fumehood.approve_all).session()"


def interrupt(command: list[str]) -> tuple[int, str]:
    """Presses Ctrl-C once a block has made the file work/started."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as child:
        eventually(Path("work/started").exists)
        child.send_signal(signal.SIGINT)
        output, _ = child.communicate(timeout=PATIENCE)
        return child.returncode, output


@pytest.mark.parametrize("call", ["session.run(ENDLESS)", "asyncio.run(session.arun(ENDLESS))"])
def test_ctrl_c_stops_the_block_and_leaves_the_session_usable(call: str) -> None:
    program = f"""
        import asyncio, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = fumehood.Dispatcher(fumehood.approve_all, work_dir="work").session()
        try:
            {call}
        except KeyboardInterrupt:
            print(session.run("print('again')").stdout, end="")
    """
    assert interrupt(python(program)) == (0, "again\n")
    assert statuses() == ["cancelled", "exited"]


def test_the_interpreter_exits_cleanly_with_sessions_open_and_running() -> None:
    program = """
        import threading
        dispatcher = fumehood.Dispatcher(fumehood.approve_all)
        idle, busy, started = dispatcher.session(), dispatcher.session(), threading.Event()
        idle.upload("a", "a")
        threading.Thread(target=lambda: busy.run(ENDLESS, on_output=lambda *_: started.set()), daemon=True).start()
        started.wait()
    """
    done = run(python(program))
    assert (done.returncode, done.stderr) == (0, "")
    assert (statuses(), temporary_files()) == (["cancelled"], [])


def test_a_fork_after_use_fails_clearly_and_leaves_the_parent_alone() -> None:
    program = f"""
        import os, sys
        {SESSION}
        session.run("open('kept', 'w').write('kept')")
        if os.fork() == 0:
            try:
                session.run("print(1)")
            except fumehood.ForkError as error:
                print("spawn" in str(error))
            print(fumehood.Dispatcher(fumehood.approve_all).session().run("print(2)").stdout, end="")
            sys.exit()
        print(os.wait()[1], session.run("cat kept", "sh").stdout)
    """
    assert run(python(program)).stdout == "True\n2\n0 kept\n"


def test_a_dispatcher_that_has_run_nothing_works_in_each_child() -> None:
    program = """
        import multiprocessing
        dispatcher = fumehood.Dispatcher(lambda request: True)

        def square(number):
            with dispatcher.session() as session:
                return int(session.run(f"print({number} ** 2)").stdout)

        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(sum(pool.map(square, range(30))), square(2))
        try:
            multiprocessing.get_context("fork").Pool(1).apply(square, (1,))
        except fumehood.ForkError as error:
            print("begun to use" in str(error))
    """
    assert run(python(program)).stdout == "8555 4\nTrue\n"
    assert statuses() == ["exited"] * 31
    assert run([COMMAND, "audit", "verify"]).returncode == 0


def test_a_fork_in_the_middle_of_a_call_fails_clearly() -> None:
    program = f"""
        import os
        {SESSION}

        def fork(*_):
            if os.fork() == 0:
                try:
                    fumehood.Dispatcher(fumehood.approve_all).session().run("pass")
                except fumehood.ForkError as error:
                    print("in a call" in str(error), flush=True)
                os._exit(0)
            os.wait()
            os._exit(0)

        session.run(ENDLESS, on_output=fork)
    """
    assert run(python(program)).stdout == "True\n"


def test_a_fork_before_use_works() -> None:
    program = f"""
        import os
        is_parent = os.fork() != 0
        if is_parent:
            os.wait()
        {SESSION}
        print(session.run(f"print({{is_parent}})").stdout, end="")
    """
    assert run(python(program)).stdout == "False\nTrue\n"


def test_the_wheel_installs_the_command() -> None:
    assert run([COMMAND, "--version"]).stdout == f"fumehood {fumehood.__version__}\n"
    done = run([COMMAND, "run", "--yes", "--json", "-c", "print(1); exit(3)"])
    assert (done.returncode, json.loads(done.stdout)["output"]) == (3, "1\n")
    assert run([COMMAND, "audit", "verify"]).returncode == 0


def test_ctrl_c_cancels_the_command() -> None:
    code = "touch started; sleep 3600"
    assert interrupt([COMMAND, "run", "--yes", "--work-dir", "work", "--lang", "sh", "-c", code]) == (125, "")


def test_a_host_with_few_addresses_is_told_that_blocks_are_slower() -> None:
    program = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
        {SESSION}
    """
    assert "which is slower" in run(python(program)).stderr
    assert run(python(SESSION)).stderr == ""


TRAPS = [
    "import ctypes; ctypes.string_at(2**31 + 2**30, 1)",
    "import faulthandler; faulthandler._sigfpe()",
    "it = iter([1])\nfor _ in range(10**6): it = map(abs, it)\nnext(it)",
]


@pytest.mark.parametrize("before", ["pass", "faulthandler.enable()"])
@pytest.mark.parametrize("after", ["faulthandler.enable()", "faulthandler.disable()"])
def test_a_guests_trap_spares_a_host_that_changes_faulthandler(before: str, after: str) -> None:
    program = f"""
        import faulthandler
        {before}
        {SESSION}
        session.run("print(1)")
        {after}
        for code in {TRAPS!r}:
            print(session.run(code).status)
    """
    done = run(python(program))
    assert (done.returncode, done.stdout, done.stderr) == (0, "crashed\n" * len(TRAPS), "")


def test_the_hosts_own_fault_still_reaches_faulthandler_while_a_guest_runs() -> None:
    program = f"""
        import ctypes, faulthandler, threading
        {SESSION}
        session.run("print(1)")
        faulthandler.enable()
        started = threading.Event()
        threading.Thread(target=lambda: session.run(ENDLESS, on_output=lambda *_: started.set()), daemon=True).start()
        started.wait()
        ctypes.string_at(1)
    """
    done = run(python(program))
    assert done.returncode == -signal.SIGSEGV
    assert "Fatal Python error: Segmentation fault" in done.stderr
