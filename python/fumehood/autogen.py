"""A code executor for AutoGen 0.7, in which every block is sandboxed, approved and recorded."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import inspect
import logging
from collections.abc import Awaitable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

try:
    from autogen_core import CancellationToken, Component
    from autogen_core.code_executor import CodeBlock, CodeExecutor, CodeResult
    from pydantic import BaseModel, ConfigDict
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fumehood.autogen needs AutoGen: pip install autogen-agentchat", name=error.name
    ) from error

from . import _native
from ._approval import Approver, Decision, Request, ask_on_terminal
from ._dispatcher import Dispatcher
from ._errors import CancelledError, FileError, InputError
from ._functions import Function, module_source, stubs
from ._results import Artifact, Block, Report
from ._session import Session
from ._settings import Settings, StrPath, Time, absolute, plain

if TYPE_CHECKING:
    from autogen_agentchat.agents import ApprovalFuncType, ApprovalResponse
    from typing_extensions import Self, Unpack

__all__ = ["FumehoodCodeExecutor", "FumehoodCodeExecutorConfig", "FumehoodCodeResult", "loading"]

_FAILED = 1
_CANCELLED = 125
_SUFFIXES = {"image/png": "png", "image/jpeg": "jpeg", "image/svg+xml": "svg", "text/html": "html"}

_host_settings: ContextVar[dict[str, Any] | None] = ContextVar("fumehood_loading", default=None)


@dataclass
class FumehoodCodeResult(CodeResult):
    """A CodeResult with the extra fields of AutoGen's command-line and Jupyter results."""

    code_file: str | None = None
    """The first block's file: that of its `# filename:` line, or else its copy in a work directory of yours."""
    output_files: list[Path] = field(default_factory=list)
    """The files that the blocks created or changed, then the images and pages that they displayed."""
    report: Report | None = None
    """fumehood's own account, if any block reached the dispatcher."""


class FumehoodCodeExecutorConfig(BaseModel):
    """What a dump holds. A dump may come from anywhere, so nothing here approves a block or authorises the host."""

    model_config = ConfigDict(extra="forbid")

    backend: str = "wasm"
    timeout: float | None = None
    work_dir: str | None = None
    image: str | None = None
    limits: dict[str, int | float | str] = {}
    budget: dict[str, int | float | str] = {}
    source: str = "autogen"
    allowed_sources: list[str] | None = None
    mark_untrusted: bool = False
    stateful: bool = False
    keep_shell: bool = False
    strict_paths: bool | None = None
    cleanup_temp_files: bool | None = None


@contextlib.contextmanager
def loading(
    *, approver: Approver | None = None, approval_func: ApprovalFuncType | None = None, **settings: Unpack[Settings]
) -> Iterator[None]:
    """Gives the executors that `load_component` makes meanwhile an approver, and settings that override the dump's."""
    token = _host_settings.set({"approver": approver, "approval_func": approval_func, **settings})
    try:
        yield
    finally:
        _host_settings.reset(token)


class FumehoodCodeExecutor(CodeExecutor, Component[FumehoodCodeExecutorConfig]):
    """Runs Python and shell blocks in a fumehood session.

    Give exactly one of `approver`, AutoGen's `approval_func`, or a `dispatcher` to share. `timeout` is for each
    block, 60 seconds by default. `source` names the executor in prompts and records. `mark_untrusted` wraps output
    in a delimiter that a block cannot forge. `functions` become the read-only module `functions_module`; they are
    never run on the host. A `work_dir` of yours gets a copy of each block that ran, unless `cleanup_temp_files` is set.
    The other keyword arguments are those of a Dispatcher.
    """

    component_config_schema = FumehoodCodeExecutorConfig
    component_provider_override = "fumehood.autogen.FumehoodCodeExecutor"

    FUNCTION_PROMPT_TEMPLATE = (
        "Your code can import these functions from the module `$module_name`, as in "
        "`from $module_name import name`:\n\n$functions"
    )

    def __init__(
        self,
        *,
        approver: Approver | None = None,
        approval_func: ApprovalFuncType | None = None,
        dispatcher: Dispatcher | None = None,
        timeout: Time | None = None,
        source: str = "autogen",
        mark_untrusted: bool = False,
        functions: Sequence[Function] = (),
        functions_module: str = "functions",
        cleanup_temp_files: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        if sum(gate is not None for gate in (approver, approval_func, dispatcher)) != 1:
            raise TypeError(
                "give exactly one of approver, approval_func and dispatcher; for example "
                "approver=fumehood.ask_on_terminal, or approver=fumehood.approve_all to run every block unasked"
            )
        if timeout is not None:
            settings["limits"] = {**settings.get("limits", {}), "timeout": timeout}
        if (work_dir := settings.get("work_dir")) is not None:
            settings["work_dir"] = absolute(work_dir)
        if not functions_module.isidentifier():
            raise ValueError("Module name must be a valid Python identifier, and functions_module is not")
        if functions:
            settings["helpers"] = {**settings.get("helpers", {}), functions_module: module_source(functions)}
        self._functions = list(functions)
        self._functions_module = functions_module
        if approval_func is not None:
            approver = _as_approver(approval_func)
        if approver is not None:
            dispatcher = Dispatcher(approver, **settings)
        elif extra := settings.keys() - {"work_dir", "limits", "stateful", "keep_shell"}:
            raise TypeError(f"{', '.join(sorted(extra))} must be given to the shared dispatcher instead")
        assert dispatcher is not None
        self._dispatcher = dispatcher
        self._settings = settings
        self._source = source
        self._cleanup_temp_files = cleanup_temp_files
        self._mark_untrusted = mark_untrusted
        self._session: Session | None = self._open()

    @property
    def session(self) -> Session:
        """The session, for files and for the operator's `halt` and `resume`. After `stop`, it is a new one."""
        if self._session is None:
            self._session = self._open()
        return self._session

    @property
    def timeout(self) -> float:
        """The seconds that each block may take."""
        return float(plain(self.session.limits["timeout"]))

    @property
    def work_dir(self) -> Path:
        return self.session.work_dir

    @property
    def functions(self) -> list[Function]:
        return list(self._functions)

    @property
    def functions_module(self) -> str:
        return self._functions_module

    def format_functions_for_prompt(self, prompt_template: str = FUNCTION_PROMPT_TEMPLATE) -> str:
        """The template with `$module_name`, and with the functions' headings and docstrings for `$functions`."""
        return Template(prompt_template).substitute(
            module_name=self._functions_module, functions=stubs(self._functions)
        )

    async def start(self) -> None:
        """Makes the backend ready now. Without this, the first approved block does."""
        await self.session.astart()

    async def stop(self) -> None:
        """Cancels any running block and cleans up."""
        session, self._session = self._session, None
        if session is not None:
            await session.aclose()

    async def restart(self) -> None:
        """Clears the sandbox's state and temporary files. It lifts no halt and gives back no budget."""
        await self.session.arestart()

    async def execute_code_blocks(
        self, code_blocks: Sequence[CodeBlock], cancellation_token: CancellationToken
    ) -> FumehoodCodeResult:
        """Runs the blocks in order, up to the first that fails or is denied."""
        blocks, flaw = _runnable_start(code_blocks)
        result = await self._run(blocks, cancellation_token) if blocks else FumehoodCodeResult(0, "")
        if flaw and result.exit_code == 0:
            result.exit_code = _FAILED
            result.output += f"\n{flaw}"
        return result

    def _open(self) -> Session:
        work_dir: StrPath | None = self._settings.get("work_dir")
        return self._dispatcher.session(
            work_dir=work_dir,
            limits=self._settings.get("limits"),
            source=self._source,
            stateful=self._settings.get("stateful"),
            keep_shell=self._settings.get("keep_shell"),
        )

    async def _run(self, blocks: list[Block], cancellation_token: CancellationToken) -> FumehoodCodeResult:
        session, cancel = self.session, _native.CancellationToken()
        cancellation_token.add_callback(cancel.cancel)
        try:
            report = await session.arun_all(blocks, cancel=cancel)
        except CancelledError:
            return FumehoodCodeResult(_CANCELLED, "\nCancelled")

        output = report.untrusted_output() if self._mark_untrusted and report.output else report.output
        result = FumehoodCodeResult(report.exit_code, output, report=report)
        statuses = {block.status for block in report.blocks}
        if statuses & {"denied", "rejected"}:
            result.exit_code = _FAILED
        if any("leaves the workspace" in (it.message or "") for it in report.blocks if it.status == "rejected"):
            result.output += "\nFilename is not in the workspace"
        if "denied" in statuses:
            result.output += "\nCode execution was not approved."
        if "cancelled" in statuses:
            result.output += "\nCancelled"
        names = sorted({name for block in report.blocks for name in block.files})
        if names and session is self._session:  # Otherwise the executor was stopped meanwhile.
            root = session.work_dir
            result.output_files = await asyncio.to_thread(_files_within, root, names)
            name = _native.declared_filename(blocks[0].code)
            if name is not None and root / name in result.output_files:
                result.code_file = str(root / name)
        if "cancelled" not in statuses and session.halt is None:
            await self._keep_scripts(blocks, report, session, result)
            await _save_artifacts(
                [artifact for block in report.blocks for artifact in block.artifacts], session, result
            )
        return result

    async def _keep_scripts(
        self, blocks: list[Block], report: Report, session: Session, result: FumehoodCodeResult
    ) -> None:
        """Under the names that AutoGen gives them. In review mode they would be changes, so there they are not kept."""
        if not session._native.is_supplied or session.review or session is not self._session:
            return
        for index, (block, outcome) in enumerate(zip(blocks, report.blocks, strict=True)):
            if outcome.status in ("denied", "rejected", "skipped") or _native.declared_filename(block.code):
                continue
            suffix = {"python": "py", "powershell": "ps1"}.get(outcome.language, block.language.strip().lower())
            name = f"tmp_code_{hashlib.sha256(block.code.encode()).hexdigest()}.{suffix}"
            with contextlib.suppress(FileError):  # The block's result stands without its copy.
                if not self._cleanup_temp_files:
                    await session.aupload(name, block.code)
                if index == 0:
                    result.code_file = str(session.work_dir / name)

    def _to_config(self) -> FumehoodCodeExecutorConfig:
        settings: dict[str, Any] = dict(self._settings)
        docker = dict(settings.pop("docker", {}))
        limits = plain(self.session.limits)
        config = FumehoodCodeExecutorConfig(
            backend=self._dispatcher.backends[0],
            timeout=limits.pop("timeout"),
            work_dir=settings.pop("work_dir", None),
            image=docker.pop("image", None),
            limits=limits,
            budget=plain(settings.pop("budget", {})),
            source=self._source,
            allowed_sources=settings.pop("allowed_sources", None),
            mark_untrusted=self._mark_untrusted,
            stateful=self.session.stateful,
            keep_shell=self.session.keep_shell,
            strict_paths=settings.pop("strict_paths", None),
            cleanup_temp_files=self._cleanup_temp_files or None,
        )
        dumped = {"backend", "limits", "stateful", "keep_shell"}
        if omitted := sorted(settings.keys() - dumped) + [f"docker.{key}" for key in docker]:
            message = "fumehood: a dump leaves out %s; pass these again through fumehood.autogen.loading"
            logging.getLogger("fumehood").warning(message, ", ".join(omitted))
        return config

    @classmethod
    def _from_config(cls, config: FumehoodCodeExecutorConfig) -> Self:
        arguments = config.model_dump(exclude_none=True, exclude={"timeout", "image"})
        if config.timeout is not None:
            arguments["limits"]["timeout"] = config.timeout
        arguments["docker"] = {"image": config.image} if config.image else {}
        for name, value in (_host_settings.get() or {}).items():
            dumped = arguments.get(name)
            arguments[name] = {**dumped, **value} if isinstance(dumped, dict) else value
        if arguments.get("approver") is None and arguments.get("approval_func") is None:
            arguments["approver"] = ask_on_terminal
        return cls(**arguments)


async def _save_artifacts(artifacts: list[Artifact], session: Session, result: FumehoodCodeResult) -> None:
    """As uploads, which keeps them inside the work directory and its quota whatever a block has left there."""
    for artifact in artifacts:
        if suffix := _SUFFIXES.get(artifact.media_type):
            name = f"output_{hashlib.sha256(artifact.data).hexdigest()[:16]}.{suffix}"
            try:
                await session.aupload(name, artifact.data)
            except FileError as error:
                result.output += f"\nA displayed result was not saved: {error}"
            else:
                result.output_files.append(session.work_dir / name)


def _files_within(root: Path, names: list[str]) -> list[Path]:
    return [root / name for name in names if _is_file_within(root / name, root)]


def _is_file_within(path: Path, root: Path) -> bool:
    """A block may leave a link that leads out of the work directory, for the host to follow."""
    try:
        return path.is_file() and path.resolve().is_relative_to(root)
    except OSError:
        return False


def _runnable_start(code_blocks: Sequence[CodeBlock]) -> tuple[list[Block], str | None]:
    """The blocks before the first that cannot be a Block, and what is wrong with that one."""
    blocks: list[Block] = []
    for block in code_blocks:
        try:
            _native.check_language(block.language)
            block.code.encode()
        except InputError as error:
            return blocks, str(error).replace("`", "").rpartition(";")[0]  # As AutoGen words it.
        except UnicodeEncodeError:
            return blocks, "The block holds a lone surrogate, which is not text. Write it as an escape instead."
        blocks.append(Block(block.code, block.language))
    return blocks, None


def _as_approver(approval_func: ApprovalFuncType) -> Approver:
    from autogen_agentchat.agents import ApprovalRequest

    if not callable(approval_func):
        raise TypeError("approval_func must be a function")

    def decision(response: ApprovalResponse) -> Decision:
        return Decision(response.approved, response.reason, decider=getattr(approval_func, "__name__", "approval_func"))

    async def awaited(response: Awaitable[ApprovalResponse]) -> Decision:
        return decision(await response)

    def approver(request: Request) -> Decision | Awaitable[Decision]:
        response = approval_func(ApprovalRequest(code=f"```{request.language}\n{request.code}\n```", context=[]))
        return awaited(response) if inspect.isawaitable(response) else decision(response)

    return approver
