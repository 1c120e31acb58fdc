"""Where the public image sets lie. They are other people's work, and are not in the repository."""

import os
from pathlib import Path

DATA = Path(os.environ.get("MAHAVEC_DATA", Path(__file__).parents[2] / "shared" / "data"))
