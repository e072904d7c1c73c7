"""From a model's name to a server that listens."""

import logging
import os
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, import_extra
from ..core.hub_names import claim_revision
from ..core.model_folders import CONFIG
from ..core.outputs import Source
from ..runtime.catalogue import load_catalogue
from ..runtime.loading import load_predictor
from ..runtime.model_files import is_trained, model_folder
from .options import API_KEY_VARIABLE, ServeOptions

if TYPE_CHECKING:
    import uvicorn

    from .service import Service

logger = logging.getLogger(__name__)


def serve(model: Source, **keywords: Any) -> None:
    """Answer HTTP requests until SIGTERM or Ctrl-C, and then finish those that were accepted.

    Args:
        model: A model's or an export's folder or name. A bare encoder gives only vectors.
    """
    options = ServeOptions.parse(keywords)
    for module in ("orjson", "prometheus_client", "pydantic", "starlette", "uvicorn"):
        import_extra(module, "serve")
    server = make_server(load_service(model, options), os.environ.get(API_KEY_VARIABLE))
    # uvicorn raises the signal again once it has stopped, but a server that is told to stop has not failed.
    with listen(options.host, options.port) as listener, suppress(KeyboardInterrupt):
        host = f"[{options.host}]" if ":" in options.host else options.host
        logger.info(f"Serving {model} on http://{host}:{listener.getsockname()[1]}")
        server.run([listener])


def load_service(model: Source, options: ServeOptions) -> "Service":
    from .service import Service

    model = claim_revision(model, options)
    name = Path(model).resolve().name if os.path.exists(model) else str(model)  # Clients need not know its path.
    if is_trained(model):
        folder = model_folder(model)
        saved = datetime.fromtimestamp((folder / CONFIG).stat().st_mtime, UTC)
        predictor = load_predictor(folder, options)
        catalogue = load_catalogue(options, predictor.settings.labels)
        return Service(predictor, options, name, f"{name} {saved:%Y-%m-%d %H:%M:%S}", catalogue=catalogue)
    from ..runtime.pipelines import load_bare_encoder

    predictor = load_bare_encoder(model, options.device, options.context)
    predictor.defaults = options
    return Service(predictor, options, name, name, has_head=False)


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
