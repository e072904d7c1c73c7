"""Imports the torch-free layer of `modeling_globalpointer` without running that package's `__init__`.

The `__init__` registers the model with Transformers, which takes seconds and hundreds of megabytes that `--help`,
`convert` and exports do not need. It still runs when anyone imports the package itself, or another of its modules.
"""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec

_PACKAGE = "modeling_globalpointer"

if _PACKAGE not in sys.modules and (_spec := find_spec(_PACKAGE)):
    sys.modules[_PACKAGE] = module_from_spec(_spec)
    try:
        import_module(f"{_PACKAGE}.pipeline_options")  # It imports the rest of the layer.
    finally:
        del sys.modules[_PACKAGE]
