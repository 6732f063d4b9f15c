"""Labels for objects, such as tree crowns."""

import specflow as sf

COMMANDS: list[type[sf.Command]] = []
