"""Makes the folder `trainboard_client` the package `trainboard`.

Python prefers a package to a module of the same name. So where the whole product is installed too, that is the one
that is imported, and neither installation overwrites or deletes the other's code.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainboard_client import *  # noqa: F403

_spec = spec_from_file_location(__name__, Path(__file__).with_name("trainboard_client") / "__init__.py")
sys.modules[__name__] = _package = module_from_spec(_spec)
_spec.loader.exec_module(_package)
