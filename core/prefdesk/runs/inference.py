"""The client of the inference service: a process outside the queue, for short jobs with torch."""

import threading
from pathlib import Path
from typing import Any

from prefdesk.domain.content import Json, to_json
from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.judges.server_keys import Keys
from prefdesk.system.channel import ChannelClosed, ChildProcess, json_lines
from prefdesk.system.progress import Progress, no_progress
from prefdesk.system.subprocesses import KEY_VARIABLE, append_to_log, environment_without

_NAMING_SERVERS = ("server", "reward", "recipe")  # the arguments that `job_keys` reads


class InferenceClient:
    """Calls the methods of `training/inference_service.py` in the Python that trains.

    The service starts on the first call, and ends with its parent. Threads take turns.
    """

    def __init__(self, project: Path) -> None:
        self._project = project
        self._log = project / "cache" / "helper.log"
        self._process: ChildProcess | None = None
        self._lock = threading.Lock()
        self._closed = False

    def call(self, job: str, progress: Progress = no_progress, /, **arguments: Any) -> Any:
        request = {"job": job, "servers": self._server_keys(arguments)} | arguments
        with self._lock:
            if self._closed:
                raise Cancelled
            process = self._process = self._process or self._start()
            process.send(request)
            try:
                answer = self._answer(process, progress)
            except ChannelClosed:
                was_interrupted = self._process is None or self._closed
                self._discard(process)
                if was_interrupted:
                    raise Cancelled from None
                raise PrefdeskError(self._last_logged_line()) from None
            except BaseException:
                # Or the job would go on writing, and the next call would read its answer.
                self._discard(process)
                raise
            if "error" in answer:
                raise PrefdeskError(answer["error"])
            return answer["result"]

    def interrupt(self) -> None:
        """Ends the job in hand, whose call raises Cancelled. The next call starts afresh."""
        process = self._process
        self._process = None
        if process:
            process.kill()

    def close(self) -> None:
        self._closed = True
        self.interrupt()

    def _answer(self, process: ChildProcess, progress: Progress) -> Json:
        while not self._closed:
            message: Json = process.receive()
            if "progress" not in message:
                return message
            progress(*message["progress"])
        raise Cancelled

    def _server_keys(self, arguments: Json) -> Keys:
        if arguments.keys().isdisjoint(_NAMING_SERVERS):
            return {}
        # Here, since it loads every recipe's schema, which labelling does without.
        from prefdesk.runs.scheduler.approval import job_keys

        return job_keys(self._project, arguments)

    def _start(self) -> ChildProcess:
        from prefdesk.interpreter.command import training_command
        from prefdesk.interpreter.compatibility import examine_python

        examine_python().require()
        command = training_command("help", self._project)
        environment = environment_without(KEY_VARIABLE)
        self._log.parent.mkdir(exist_ok=True)
        with append_to_log(self._log) as log:
            log.truncate(0)
            return ChildProcess(command, json_lines(to_json), env=environment, stderr=log)

    def _discard(self, process: ChildProcess) -> None:
        """Returns once nothing holds the other end of its output, and so nothing writes files."""
        self._process = None
        process.kill()
        process.drain()
        process.close()

    def _last_logged_line(self) -> str:
        log = self._log.read_text(encoding="utf-8", errors="replace").strip()
        return log.rpartition("\n")[2] or "The inference service was killed."
