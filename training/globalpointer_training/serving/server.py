"""From a model's name to a server that listens."""

import logging
import os
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeling_globalpointer.options import option

from ..core.errors import InputError, import_extra
from ..core.hub_names import at_revision
from ..core.model_folders import CONFIG
from ..core.outputs import Source
from ..core.signatures import REVISION, with_options
from ..runtime.catalogue import load_catalogue
from ..runtime.loading import load_predictor
from ..runtime.model_files import is_trained, model_folder
from ..runtime.options import CatalogueOptions, RunOptions
from .options import API_KEY_VARIABLE, Limits

if TYPE_CHECKING:
    import uvicorn

    from .service import Service

logger = logging.getLogger(__name__)


@with_options
def serve(
    model: Source,
    *,
    host: str = option("127.0.0.1", f"0.0.0.0 lets other machines in; ${API_KEY_VARIABLE} sets a key for them"),
    port: int = option(8000, "0 takes a free one", range=(0, 65535)),
    revision: str | None = REVISION,
    limits: Limits,
    run: RunOptions,
    ids: CatalogueOptions,
) -> None:
    """Answer HTTP requests until SIGTERM or Ctrl-C, and then finish those that were accepted.

    Args:
        model: A model's or an export's folder or name. A bare encoder gives only vectors.
    """
    for module in ("orjson", "prometheus_client", "pydantic", "starlette", "uvicorn"):
        import_extra(module, "serve")
    server = make_server(load_service(at_revision(model, revision), limits, run, ids), os.environ.get(API_KEY_VARIABLE))
    # uvicorn raises the signal again once it has stopped, but a server that is told to stop has not failed.
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        address = f"[{host}]" if ":" in host else host
        logger.info(f"Serving {model} on http://{address}:{listener.getsockname()[1]}")
        server.run([listener])


def load_service(model: Source, limits: Limits, run: RunOptions, ids: CatalogueOptions) -> "Service":
    from .service import Service

    name = Path(model).resolve().name if os.path.exists(model) else str(model)  # Clients need not know its path.
    if is_trained(model):
        folder = model_folder(model)
        saved = datetime.fromtimestamp((folder / CONFIG).stat().st_mtime, UTC)
        predictor = load_predictor(folder, run)
        catalogue = load_catalogue(ids, predictor.settings.labels)
        return Service(predictor, limits, name, f"{name} {saved:%Y-%m-%d %H:%M:%S}", catalogue=catalogue)
    from ..runtime.pipelines import load_bare_encoder

    predictor = load_bare_encoder(model, run.device, run.context)
    predictor.defaults = run
    return Service(predictor, limits, name, name, has_head=False)


def make_server(service: "Service", api_key: str | None = None) -> "uvicorn.Server":
    import uvicorn

    from .app import make_app

    # With no access log, nothing that a client sends is ever written down.
    settings: dict[str, Any] = {"access_log": False, "log_level": "warning", "proxy_headers": False, "ws": "none"}
    return uvicorn.Server(uvicorn.Config(make_app(service, api_key), **settings))


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port} of {host}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a body would wait for its headers' receipt.
    return listener
