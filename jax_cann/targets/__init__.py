"""Profiles of Ascend and Kirin chips, read from CANN's sources. None has been checked on a chip.

>>> from jax_cann import targets
>>> targets.get(" Ascend310B4").name
'ascend310b'
>>> targets.get("ascend310b").kernel("grid_sample").dtypes
('float16',)
"""

from jax_cann.targets._chips import get, names
from jax_cann.targets._profile import Kernel, Target

__all__ = ["Kernel", "Target", "get", "names"]
