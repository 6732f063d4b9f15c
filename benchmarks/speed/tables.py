"""Reading a table of labelled samples, beside pandas, which is told the dialect."""

import numpy as np

from benchmarks.harness import Timing, timed
from specflow.tables import read_table

ROWS = {"smoke": 2_000, "small": 200_000, "large": 1_000_000}
BANDS = 6


def compare(folder, size):
    import pandas as pd

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((ROWS[size], BANDS)).round(5)).add_prefix("b")
    frame["species"] = rng.choice(["pine", "spruce", "birch"], len(frame))
    path = folder / "samples.csv"

    def ours():
        table = read_table(path)
        return table.numbers(range(BANDS)), table.text(BANDS)

    for name, dialect in {"points": {}, "commas": {"sep": ";", "decimal": ","}}.items():
        frame.to_csv(path, index=False, **dialect)
        seconds, (values, _) = timed(ours)
        peer, theirs = timed(lambda dialect=dialect: pd.read_csv(path, **dialect))
        np.testing.assert_allclose(values, theirs.iloc[:, :BANDS])
        yield Timing(f"read {len(frame):,} rows with decimal {name}", seconds, {"pandas": peer})
