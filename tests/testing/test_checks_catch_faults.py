"""Each check fails on a plugin that is broken in that way."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydantic
import pytest
from affine import Affine

import specflow as sf
from specflow import testing
from specflow.engine import Piece
from specflow.errors import PluginError
from specflow.raster import bands_at


def stage_with(apply, **step):
    class Faulty(sf.Stage):
        """A stage."""

        name = "faulty"

        def plan(self, spec):
            return sf.Step(spec.derive(), apply, **step)

    return Faulty()


def through_a_shared_buffer(values, buffer={}):  # noqa: B006
    buffer["values"] = values
    time.sleep(1e-5)
    return np.resize(buffer["values"], values.shape)


class Undescribed(sf.Stage):
    """A stage."""

    name = "undescribed"
    gain: float = 1

    def plan(self, spec):
        return sf.Step(spec.derive(), lambda block, window: block)


class Drifting(Undescribed):
    """A stage."""

    gain: float = sf.option(1, "In percent.")
    _as_fraction = pydantic.field_validator("gain")(lambda percent: percent / 100)


LOCK = threading.Lock()
STAGES = {
    "alone than for the whole": stage_with(lambda b, w: b - np.nanmean(b)),
    "declares float32 of": stage_with(lambda b, w: b[:2]),
    "changed its input": stage_with(lambda b, w: np.negative(b, out=b)),
    "several threads": stage_with(lambda b, w: through_a_shared_buffer(b)),
    "marker for a value": stage_with(lambda b, w: b * 2.0, stored=True),
    "gives a value to a nodata": stage_with(lambda b, w: np.nan_to_num(b)),
    "cannot be sent": stage_with(lambda b, w, lock=LOCK: b),
    "with `sf.option`": Undescribed(),
    "options change": Drifting(gain=50),
}


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize("message", STAGES)
def test_stages(message):
    with pytest.raises(testing.ContractError, match=message):
        testing.check_stage(STAGES[message])


def estimator_with(predict=None, learn=lambda samples: samples.values.mean(), extra=None):
    class Threshold(sf.Model):
        level: float
        other: object = None

        def predict(self, pixels):
            return (predict or (lambda model, pixels: (pixels[0] > model.level) * 1))(self, pixels)

    class Faulty(sf.Estimator):
        """An estimator."""

        name, learns, produces = "faulty", "classes", Threshold

        def fit(self, samples):
            return Threshold(level=learn(samples), other=extra)

    return Faulty()


LEVELS = iter([900, 1500])
ESTIMATORS = {
    "alone than among others": estimator_with(lambda m, p: (p[0] > p[0].mean()) * 1),
    "indices from 0 to 2": estimator_with(lambda m, p: (p[0] > m.level) + 2),
    "changed the pixels": estimator_with(lambda m, p: (np.negative(p, out=p)[0] < 0) * 1),
    "changed the samples": estimator_with(learn=lambda s: np.sqrt(s.values, out=s.values).mean()),
    "uint16": estimator_with(lambda m, p: (p[0] - p[1] > 0) * 1),
    "several threads": estimator_with(lambda m, p: through_a_shared_buffer((p[0] > m.level) * 1)),
    "seed its random": estimator_with(learn=lambda samples: next(LEVELS)),
    "cannot be saved": estimator_with(extra=Path()),
    "changes when it is saved": estimator_with(
        lambda m, p: np.full(p.shape[1], int(isinstance(m.other, tuple))), extra=(1,)
    ),
}


def test_a_sound_estimator_passes():
    testing.check_estimator(estimator_with())


@pytest.mark.parametrize("message", ESTIMATORS)
def test_estimators(message):
    with pytest.raises(testing.ContractError, match=message):
        testing.check_estimator(ESTIMATORS[message])


def branching(distance):
    return 1.0 if distance == 0 else 0.0


def root(distance):
    return -np.sqrt(distance)


def logarithm(distance):
    return distance * np.log(distance)


def lopsided(x, z):
    return x * z * z


def bell(distance):
    return sf.exp(-distance)


def overflowing(distance, power=64):
    return sf.exp(-distance) * (1 + 2**power / 1e19)


KERNELS = {
    "does not work on arrays": sf.Kernel("faulty", branching),
    "not positive definite": sf.Kernel("faulty", root),
    "not finite": sf.Kernel("faulty", logarithm),
    "not symmetric": sf.Kernel("faulty", lopsided, of="pair"),
    "other values compiled": sf.Kernel("faulty", overflowing),
    "raise its `float32_error`": sf.Kernel("faulty", bell, float32_error=1e-10),
    "does not decay": sf.Kernel("faulty", root, order=1, float32_error=1.0),
    "choose a name": sf.Kernel("gaussian", bell),
}


@pytest.mark.parametrize("message", KERNELS)
def test_kernels(message):
    with pytest.raises(testing.ContractError, match=message):
        testing.check_kernel(KERNELS[message])


IMAGE = np.arange(2 * 12 * 9, dtype=np.uint16).reshape(2, 12, 9)


def reader_with(read=lambda w: IMAGE[:, w.rows, w.columns], **attributes):
    class Pixels(sf.Source):
        spec = sf.from_array(IMAGE).spec

        def read(self, window):
            return read(window)

    class Faulty(sf.Reader):
        name = "faulty"

        def accepts(self, path):
            return True

        def open(self, path):
            vars(source := Pixels()).update({"files": (path,)} | attributes)
            return source

    return Faulty()


READERS = {
    "must list": reader_with(files=()),
    "byte order": reader_with(lambda w: IMAGE[:, w.rows, w.columns].astype(">u2")),
    "other values than expected": reader_with(lambda w: IMAGE[::-1, w.rows, w.columns]),
    "alone than for the whole": reader_with(lambda w: IMAGE[:, : w.height, : w.width]),
    "several threads": reader_with(lambda w: through_a_shared_buffer(IMAGE[:, w.rows, w.columns])),
    "cannot be sent": reader_with(handle=LOCK),
}


@pytest.mark.parametrize("message", READERS)
def test_readers(message):
    with pytest.raises(testing.ContractError, match=message):
        testing.check_reader(READERS[message], "image.raw", IMAGE)


def writer_with(prepare=lambda block: block, full_width=True, recognises=Path.is_file):
    @dataclass
    class Lines(sf.Sink):
        def encode(self, block, chunk):
            return [Piece(self.name, prepare(block).transpose(1, 0, 2).tobytes())]

        def finish(self, folder, chunks):
            pass

    class Faulty(sf.Writer):
        """A writer."""

        name, suffixes = "faulty", (".lines",)

        def plan(self, spec, name, side):
            return Lines(spec, name, (side, spec.width if full_width else side))

        def recognises(self, path):
            return recognises(path)

    return Faulty()


WRITERS = {
    "changed its block": writer_with(lambda block: block.byteswap(inplace=True)),
    "other chunks": writer_with(full_width=False),
    "any folder": writer_with(recognises=Path.exists),
    "its own output": writer_with(recognises=Path.is_dir),
}


def test_a_sound_writer_passes():
    testing.check_writer(writer_with(), read=np.fromfile)


@pytest.mark.parametrize("message", WRITERS)
def test_writers(message):
    with pytest.raises(testing.ContractError, match=message):
        testing.check_writer(WRITERS[message], read=lambda path: np.fromfile(path, np.uint16))


def stage_declaring(reads=None, apply=lambda block, window: block, **changes):
    class Declaring(sf.Stage):
        """A stage."""

        name = "declaring"

        def plan(self, spec):
            return sf.Step(spec.derive(**changes), apply, reads=reads)

    return Declaring()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quantity": "nitrogen"}, "quantity is one of"),
        ({"capture": "satellite"}, "capture is one of"),
        ({"crs": "EPSG:32616"}, "WKT"),
        ({"crs": 'PROJCS["cut short"]'}, "WKT"),
        ({"transform": (1, 0, 0, 0, -1, 0)}, "Affine"),
        ({"transform": Affine.scale(0)}, "an area"),
        ({"bands": bands_at([0, 500, 600, 700])}, "wavelengths above 0"),
        ({"dtype": np.uint8, "nodata": -9999}, "cannot hold"),
    ],
)
def test_a_spec_that_could_not_be_stored_is_caught(changes, message):
    with pytest.raises(sf.SpecflowError, match=message):
        testing.check_stage(stage_declaring(**changes))


def test_a_new_grid_needs_its_own_transform():
    def halving(**changes):
        return stage_declaring(
            lambda window: sf.Window(*(2 * edge for edge in window)),
            lambda block, window: block[:, ::2, ::2],
            height=22,
            width=30,
            **changes,
        )

    old = testing.example_raster().spec.transform
    testing.check_stage(halving(transform=old @ Affine.scale(2)))
    for wrong in (old, old @ Affine.scale(0.5), old @ Affine.translation(20, 0) @ Affine.scale(2)):
        with pytest.raises(testing.ContractError, match="scale or shift the `transform`"):
            testing.check_stage(halving(transform=wrong))


@pytest.mark.parametrize(
    "facts", [{"domain": "positive"}, {"of": "product"}, {"metric": "cosine"}, {"order": -1}]
)
def test_a_kernel_with_an_unknown_fact_cannot_be_made(facts):
    with pytest.raises(PluginError, match=next(iter(facts))):
        sf.Kernel("odd", lambda distance: distance, **facts)


def test_a_kernel_of_two_pixels_must_say_so():
    with pytest.raises(PluginError, match="of='pair'"):
        sf.Kernel("odd", lambda x, z: x * z)
