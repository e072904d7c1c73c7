"""`python EXPORT predict` and `python EXPORT serve`. It is saved in an export as __main__.py."""

import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).parent  # Not resolved: in the Hub's cache, each file is a link to somewhere else.
    # In place of the folder itself, whose options.py or settings.py could hide another module.
    sys.path[0] = str(folder / "standalone_code")
    try:
        from globalpointer_training.cli.standalone import main

        sys.exit(main(str(folder)))
    except ModuleNotFoundError as error:
        print(f"Error: This needs {error.name}. Install that, as well as the requirements.txt.", file=sys.stderr)
        sys.exit(2)
