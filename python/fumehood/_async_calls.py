"""The asyncio form of waiting for a native call."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable

from . import _native
from ._calls import Callbacks, Progress, Question, detach


async def wait(start: Callable[[], _native.Call], callbacks: Callbacks) -> bytes:
    progress = Progress(start, callbacks)
    try:
        await _follow(progress)
    except GeneratorExit:  # The loop is gone, so there is no way to wait.
        progress.abandon()
        raise
    except BaseException:
        progress.abandon()
        await _follow(progress)
        raise
    return progress.result()


async def _follow(progress: Progress) -> None:
    loop, descriptor = asyncio.get_running_loop(), progress.call.fileno()
    readable = asyncio.Event()
    answering: list[asyncio.Task[None]] = []
    loop.add_reader(descriptor, readable.set)
    try:
        while not progress.call.has_ended:
            await readable.wait()
            readable.clear()
            if question := progress.next_question():
                answering.append(loop.create_task(_answer(question, progress.callbacks)))
    finally:
        loop.remove_reader(descriptor)
        for task in answering:
            task.cancel()


async def _answer(question: Question, callbacks: Callbacks) -> None:
    try:
        with callbacks.running():
            is_async = inspect.iscoroutinefunction(question.function)
            if is_async:
                answer = question.function(question.argument)
            elif question.detached:
                answer = await _on_own_thread(question)
            else:  # It may wait for a person.
                answer = await asyncio.to_thread(question.function, question.argument)
            question.settle(await answer if inspect.isawaitable(answer) else answer)
    except (Exception, asyncio.CancelledError) as error:
        question.refuse(error)


async def _on_own_thread(question: Question) -> object:
    """Unlike `asyncio.to_thread`, this does not hold up the loop's shutdown if the function never returns."""
    result: concurrent.futures.Future[object] = concurrent.futures.Future()

    def work() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(question.function(question.argument))
            except Exception as error:
                result.set_exception(error)

    detach(work)
    return await asyncio.wrap_future(result)


def block_on(answer: Awaitable[object], patience: float) -> object:
    """Awaits `answer` for a blocking caller, on a thread of its own because the caller's may have a loop."""
    result: concurrent.futures.Future[object] = concurrent.futures.Future()

    async def relay() -> None:
        task, loop = asyncio.ensure_future(answer), asyncio.get_running_loop()
        result.add_done_callback(lambda _: result.cancelled() and loop.call_soon_threadsafe(task.cancel))
        await asyncio.wait([task])
        if result.set_running_or_notify_cancel():
            if error := RuntimeError("it was cancelled") if task.cancelled() else task.exception():
                result.set_exception(error)
            else:
                result.set_result(task.result())

    threading.Thread(target=contextvars.copy_context().run, args=(asyncio.run, relay()), daemon=True).start()
    try:
        return result.result(min(patience, threading.TIMEOUT_MAX))
    finally:
        result.cancel()
