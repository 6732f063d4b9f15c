"""Known sensors, and commands that estimate, simulate and design them."""

import specflow as sf
from specflow_plugins.sensors.known import SENSORS


@sf.hookimpl
def specflow_sensors() -> list[sf.Sensor]:
    return SENSORS
