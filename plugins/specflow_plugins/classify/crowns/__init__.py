"""Labels for objects, such as tree crowns."""

import specflow as sf
from specflow_plugins.classify.crowns.label import Label

COMMANDS: list[type[sf.Command]] = [Label]
