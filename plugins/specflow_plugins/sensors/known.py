"""Sensors that are known by name. Their bands are taken as flat between the published edges."""

import specflow as sf

SENSORS = [
    sf.Sensor.from_edges(
        "ads40",
        {"blue": (428, 492), "green": (533, 587), "red": (608, 662), "nir": (833, 887)},
        "Leica ADS40",
    ),
    sf.Sensor.from_edges(
        "ads100",
        {"blue": (435, 495), "green": (525, 585), "red": (619, 651), "nir": (808, 882)},
        "Leica ADS100; the blue band's upper edge is unconfirmed",
    ),
]
