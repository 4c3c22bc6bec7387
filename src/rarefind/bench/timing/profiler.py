"""Time and memory profiling of a library call, a command or an HTTP request."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread
from time import perf_counter
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener
from uuid import uuid4

from rarefind.errors import RarefindError, import_optional

RAREFIND_COMMAND = [sys.executable, "-m", "rarefind"]
POLL_INTERVAL_SECONDS = 0.01


class FeatureTiming(NamedTuple):
    feature: str
    interface: str
    input_description: str
    seconds: float
    megabytes: float | None


class FeatureProfiler:
    """Records timings on `input_description`. Each feature's name starts with `feature_prefix`."""

    def __init__(self) -> None:
        self.timings: list[FeatureTiming] = []
        self.feature_prefix = self.input_description = ""

    def time_call(self, feature: str, function: Callable[[], Any], n_repeats: int = 1) -> Any:
        return self._measure_call(feature, "library", os.getpid(), function, n_repeats)

    def time_command(self, feature: str, *arguments: object, **environment: str) -> None:
        """Time a command from its start to its exit."""
        command, env = [*RAREFIND_COMMAND, *map(str, arguments)], os.environ | environment
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
            if self._measure_call(feature, "command", process.pid, process.wait):
                raise RarefindError(f"The benchmark's `rarefind {arguments[0]}` failed.")

    @contextmanager
    def serve_page(
        self, project: object
    ) -> Iterator[tuple[Callable[..., Any], Callable[..., Any]]]:
        """Serve `project` on loopback. Yield a timing function and a request function."""
        command = [*RAREFIND_COMMAND, "label", str(project), "--no-browser", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:

            def time_request(feature: str, function: Callable[[], Any], n_repeats: int = 1) -> Any:
                return self._measure_call(feature, "page", server.pid, function, n_repeats)

            def connect_to_server() -> Callable[..., Any]:
                url = next(text.split()[-1] for text in server.stdout or () if "?token=" in text)
                base_url, token = url.split("?token=")
                request = partial(_send_request, base_url, token)
                request("question")
                return request

            try:
                yield time_request, time_request("reopen and ask", connect_to_server)
            finally:
                server.terminate()

    def _measure_call(
        self,
        feature: str,
        interface: str,
        pid: int,
        function: Callable[[], Any],
        n_repeats: int = 1,
    ) -> Any:
        """Record the mean time of `function`, and the peak resident memory of process `pid`."""
        psutil, stop_event, rss_samples = import_optional("psutil", "bench"), Event(), [0]

        def poll_memory() -> None:
            with suppress(psutil.Error):  # a command may exit between two polls
                process = psutil.Process(pid)
                rss_samples.append(process.memory_info().rss)
                while not stop_event.wait(POLL_INTERVAL_SECONDS):
                    rss_samples.append(process.memory_info().rss)

        poller = Thread(target=poll_memory, daemon=True)
        poller.start()
        start = perf_counter()
        try:
            results = [function() for _ in range(n_repeats)]
        finally:
            seconds = (perf_counter() - start) / n_repeats
            stop_event.set()
            poller.join()
        self.timings.append(
            FeatureTiming(
                self.feature_prefix + feature,
                interface,
                self.input_description,
                seconds,
                max(rss_samples) / 1e6,
            )
        )
        return results[-1]


def _send_request(base_url: str, token: str, path: str, body: dict[str, Any] | None = None) -> Any:
    headers = {"Authorization": f"token {token}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body | {"key": uuid4().hex}).encode()
    with build_opener(ProxyHandler({})).open(
        Request(f"{base_url}api/{path}", data, headers)
    ) as response:
        content = response.read()
        return json.loads(content) if response.headers["Content-Type"].endswith("json") else content
