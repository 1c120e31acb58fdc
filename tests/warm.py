"""What the process that `tests.forked` copies has loaded."""

import mahavec.cli.program
import mahavec.report.page  # noqa: F401
from mahavec.evaluation.trials import load_kernels

load_kernels()
