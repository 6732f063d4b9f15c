"""Known sensors, and commands that estimate, simulate and design them."""

import specflow as sf
from specflow_plugins.sensors.digitize import Digitize
from specflow_plugins.sensors.known import SENSORS
from specflow_plugins.sensors.select_bands import SelectBands
from specflow_plugins.sensors.sensitivity import Sensitivity
from specflow_plugins.sensors.simulate import Simulate


@sf.hookimpl
def specflow_sensors() -> list[sf.Sensor]:
    return SENSORS


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Digitize]


@sf.hookimpl
def specflow_commands() -> list[type[sf.Command]]:
    return [Sensitivity, Simulate, SelectBands]
