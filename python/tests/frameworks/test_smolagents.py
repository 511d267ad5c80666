"""smolagents."""

import datetime

import pytest
from smolagents import FinalAnswerTool
from smolagents.local_python_executor import InterpreterError

import fumehood
from fumehood.smolagents import FumehoodExecutor
from support import records


@pytest.fixture
def executor():
    with FumehoodExecutor(fumehood.approve_all) as executor:
        executor.send_tools({"final_answer": FinalAnswerTool(), "kind": lambda it: str(getattr(it, "dtype", type(it)))})
        yield executor


def test_variables_come_in_last_and_go_out_as_what_they_are(executor):
    executor.send_variables({"day": datetime.date(2025, 3, 3), "count": 1})
    step = executor("count += 1\nprint('so far')\ncount")
    assert (step.logs, step.is_final_answer) == ("so far\n2\n", False)
    step = executor("try:\n    final_answer((day, {count}, b'1'))\nexcept Exception:\n    pass\nprint('too late')")
    assert (step.output, step.logs, step.is_final_answer) == ((datetime.date(2025, 3, 3), {2}, b"1"), "", True)
    assert not executor("count").is_final_answer
    assert len(records("intent")) == 3
    with pytest.raises(ValueError, match="the variable thing cannot go into the sandbox"):
        executor.send_variables({"thing": object()})


def test_a_failure_has_its_cause_and_what_was_printed(executor):
    executor.send_variables({"count": 1})
    with pytest.raises(InterpreterError, match="SyntaxError"):
        executor("1 +")
    with pytest.raises(InterpreterError, match="ZeroDivisionError"):
        executor("print(count); 1 / 0")
    assert executor.state["_print_outputs"] == "1\n"
    with pytest.raises(InterpreterError, match=r"state|variables"):
        executor("import os; os._exit(1)")
    assert executor("print(count)").logs == "1\n"


def test_a_denied_block_calls_no_tool():
    with FumehoodExecutor(lambda request: False) as executor, pytest.raises(InterpreterError, match="denied"):
        executor("final_answer(1)")
    assert records("tool_call") == []


def test_a_block_cannot_have_the_host_make_a_huge_array(executor):
    assert executor("print(kind({'__type__': 'ndarray', 'data': ['a'], 'dtype': 'U500000000'}))").logs == "object\n"
