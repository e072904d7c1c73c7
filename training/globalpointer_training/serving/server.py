"""From a model's name to a server that listens."""

import atexit
import logging
import os
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_globalpointer.text.options import option

from ..core.errors import InputError, import_extra
from ..core.hub_names import at_revision
from ..core.outputs import Source
from ..core.signatures import REVISION, with_options
from ..runtime.carried import with_carried
from ..runtime.loading import load_predictor
from ..runtime.model_files import is_trained, model_folder
from ..runtime.options import RunOptions
from .limits.refusals import throttled_log
from .options import API_KEY_VARIABLE, Limits
from .rule_watcher import RuleWatcher
from .versions import digest, model_version

if TYPE_CHECKING:
    import uvicorn

    from .service import Service

logger = logging.getLogger(__name__)

SECONDS_TO_FINISH = 17  # What is left of 20 is for the model's last batch and the exit.

_SPARE_FILES = 1024  # Beside the connections: a burst of new ones is accepted before any is dropped.
_MAX_UNSENT_BYTES = 2**17


@with_options
def serve(
    model: Source,
    *,
    host: str = option("127.0.0.1", f"0.0.0.0 lets other machines in; ${API_KEY_VARIABLE} sets a key for them"),
    port: int = option(8000, "0 takes a free one", range=(0, 65535)),
    revision: str | None = REVISION,
    limits: Limits,
    run: RunOptions,
) -> None:
    """Answer HTTP requests until SIGTERM or Ctrl-C, and then take up to 17 seconds to finish those under way.

    Args:
        model: A model's or an export's folder or name. A bare encoder gives only vectors.
    """
    for module in ("httptools", "orjson", "prometheus_client", "pydantic", "starlette", "uvicorn"):
        import_extra(module, "serve")
    service = load_service(at_revision(model, revision), limits, run)
    server = make_server(service, os.environ.get(API_KEY_VARIABLE))
    _allow_open_files(limits.max_connections + _SPARE_FILES)
    sys.setswitchinterval(0.0005)  # The event loop waits this long for a busy thread, at every read and write.
    # uvicorn raises the signal again once it has stopped, but a server that is told to stop has not failed.
    with listen(host, port) as listener, throttled_log(), suppress(KeyboardInterrupt):
        address = f"[{host}]" if ":" in host else host
        logger.info(f"Serving {model} on http://{address}:{listener.getsockname()[1]}")
        server.run([listener])
    if service.batcher.is_running:
        atexit.register(_exit_under, service)


def load_service(model: Source, limits: Limits, run: RunOptions) -> "Service":
    from .service import Service

    name = Path(model).resolve().name if os.path.exists(model) else str(model)  # Clients need not know its path.
    if is_trained(model):
        run = with_carried(folder := model_folder(model), run)
        if not isinstance(path := run.in_force().rules, str | os.PathLike):
            return Service(load_predictor(folder, run), limits, name, model_version(folder, run))
        watcher = RuleWatcher(lambda: load_predictor(folder, run), path)
        version = model_version(folder, replace(run, rules=None))  # The service adds the rules that are in force.
        return Service(watcher.predictor, limits, name, version, watcher=watcher)
    from ..runtime.pipelines import load_bare_encoder

    predictor = replace(load_bare_encoder(model, run.device, run.context), defaults=run)
    return Service(predictor, limits, name, digest(name), has_head=False)


def make_server(service: "Service", api_key: str | None = None) -> "uvicorn.Server":
    import uvicorn

    from .app import make_app
    from .limits.connections import Connections

    config = uvicorn.Config(
        make_app(service, api_key),
        http=Connections(service.limits).protocol(),
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
        access_log=False,  # It would write down what clients send.
        log_level="warning",
        proxy_headers=False,
        ws="none",
    )
    return uvicorn.Server(config)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port} of {host}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a body would wait for its headers' receipt.
    with suppress(AttributeError, OSError):  # Without it, the kernel holds megabytes for a client that does not read.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)
    return listener


def _exit_under(service: "Service") -> None:
    """A batch cannot be interrupted, and an orderly exit would free the model from under it and crash."""
    if service.batcher.is_running:
        sys.stdout.flush()
        os._exit(0)


def _allow_open_files(count: int) -> None:
    """Many systems start a process with a limit of 256 or 1,024, which it may raise."""
    with suppress(ImportError, ValueError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard >= 0 else count, hard))
