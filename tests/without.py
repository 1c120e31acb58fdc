"""The command line, as it is in the plain install."""

from tests.forked import run_forked

_SCRIPT = """
import sys
assert not {"timm", "torch", "transformers"} & set(sys.modules)
class Without:
    def find_spec(name, *_):
        if name in ("timm", "torch", "transformers"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Without)
"""


def without_torch(*arguments, **options):
    return run_forked(*arguments, before=_SCRIPT, **options)
