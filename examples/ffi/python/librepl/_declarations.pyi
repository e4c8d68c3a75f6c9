# setup.py writes the module from the C headers.
from typing import Any

ffi: Any
