"""The collapsed Gibbs kernel of `bmgffm.models.concurrent`."""

from bmgffm.inference.selection.kernel import KERNEL, State, start
from bmgffm.inference.selection.layout import Packed, pack

__all__ = ["KERNEL", "Packed", "State", "pack", "start"]
