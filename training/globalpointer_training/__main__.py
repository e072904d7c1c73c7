"""`python -m globalpointer_training`, which is what `accelerate launch -m` runs."""

import sys

from .cli import main

sys.exit(main())
