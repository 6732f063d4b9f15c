"""Finds plugins through the entry-point group `specflow`, and catalogues what they offer."""

from __future__ import annotations

import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pluggy

from specflow.errors import OptionError, PluginError, notify
from specflow.options import suggest
from specflow.registry import hooks

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from specflow.commands.command import Command
    from specflow.engine.writer import Writer
    from specflow.kernels.kernel import Kernel
    from specflow.learning.estimator import Estimator
    from specflow.pipeline.stage import Stage
    from specflow.raster.source import Reader
    from specflow.sampling.truth import Truth
    from specflow.spectra.sensor import Sensor
    from specflow.spectra.stored import SpectraReader

T = TypeVar("T")

KINDS = (
    *("stage", "estimator", "kernel", "reader", "spectra_reader"),
    *("writer", "sensor", "truth", "command"),
)
_DISTRIBUTION = "specflow-imaging"
# No plugin can have had these names first, and stored models and pipelines mean ours by them.
_SINCE_FIRST_RELEASE = {
    "stage": "align bands crop cross-track dark-object destripe digitize empirical-line flat-field "
    "linearize local-mean local-std majority mask normalize normalized-difference predict radiance "
    "render resample-spectra smooth stack",
    "estimator": "color-matrix kda kernel-ridge kpca ksrc mkl svm",
    "kernel": "anisotropic gaussian linear mahalanobis polynomial radial spline tps",
    "reader": "envi gdal raw zarr",
    "writer": "ENVI GeoTIFF PNG Zarr",
    "sensor": "ads100 ads40",
    "command": "fit-gamma label pick register select-bands sensitivity simulate",
}


@dataclass
class Provider:
    """One plugin: where it came from, what it offers by kind, and why it failed, if it did."""

    name: str
    distribution: str = ""
    version: str = ""
    offers: dict[str, list[Any]] = field(default_factory=dict)
    error: str | None = None
    entry: EntryPoint | None = None
    """Its entry point, until that is loaded."""

    def load(self) -> None:
        entry, self.entry = self.entry, None
        try:
            self.offers = _offers(entry.load()) if entry else self.offers
        except Exception as error:
            self.error = f"{type(error).__name__}: {error}"
            notify(f"the plugin {self} is broken and was left out: {self.error}")

    def may_offer(self, word: str) -> bool:
        """Whether a built-in's entry module, which names all its hooks, has this word."""
        return self._source is None or _letters(word) in self._source

    @cached_property
    def _source(self) -> str | None:
        spec = find_spec(self.entry.module) if self.entry else None
        source = spec and spec.loader and spec.loader.get_source(spec.name)  # type: ignore[attr-defined]
        return _letters(source) if source else None

    @property
    def is_built_in(self) -> bool:
        return self.distribution == _DISTRIBUTION

    def __str__(self) -> str:
        origin = f"{self.distribution} {self.version}".strip()
        return f"{self.name} ({origin})" if origin else self.name


class Catalogue(Generic[T]):
    """Everything of one kind that is installed, by name."""

    def __init__(self, kind: str, registry: Registry) -> None:
        self.kind = kind
        self._registry = registry

    def entries(self, name: str | None = None) -> list[tuple[str, T, Provider]]:
        """Name, item and provider of every offer, or of those of one name; replaced ones too."""
        self._registry.load(self.kind, name)
        return self.loaded(name)

    def loaded(self, name: str | None = None) -> list[tuple[str, T, Provider]]:
        """The same without importing a built-in plugin. Those of other packages are all there."""
        offers = [
            (item.name, item, provider)
            for provider in self._registry.listed
            for item in provider.offers.get(self.kind, ())
            if name in (None, item.name)
        ]
        return sorted(offers, key=lambda offer: offer[0])

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _, _ in self.entries()))

    def __iter__(self) -> Iterator[T]:
        return (self[name] for name in self.names())

    def __contains__(self, name: str) -> bool:
        return bool(self.entries(name))

    def __getitem__(self, name: str) -> T:
        return self._find(name)[0]

    def provider(self, name: str) -> Provider:
        return self._find(name)[1]

    def from_packages(self, name: str, distributions: Container[str]) -> T:
        """What one of `distributions` calls `name`, or else whatever has that name."""
        offers = (o for o in self.entries(name) if o[2].distribution in distributions)
        return offer[1] if (offer := next(offers, None)) else self[name]

    def _find(self, name: str) -> tuple[T, Provider]:
        found = [(item, provider) for _, item, provider in self.entries(name)]
        if not found:
            raise OptionError(f"unknown {self.kind} {name!r}; {suggest(name, self.names())}")
        # What was registered by hand replaces its earlier version, as when a cell is run again.
        by_hand = [offer for offer in found if not offer[1].distribution]
        found = [offer for offer in found if offer[1].distribution] + by_hand[-1:]
        if name not in _SINCE_FIRST_RELEASE.get(self.kind, "").split():
            found = [offer for offer in found if not offer[1].is_built_in] or found
        if len(found) > 1:
            both = " and ".join(str(provider) for _, provider in found)
            raise PluginError(f"the {self.kind} {name!r} is offered by {both}; uninstall one")
        return found[0]


class Registry:
    """The installed plugins, loaded on first use."""

    def __init__(self) -> None:
        self._providers: list[Provider] | None = None
        self._lock = threading.RLock()
        self.stages: Catalogue[type[Stage]] = Catalogue("stage", self)
        self.estimators: Catalogue[type[Estimator]] = Catalogue("estimator", self)
        self.kernels: Catalogue[Kernel] = Catalogue("kernel", self)
        self.readers: Catalogue[Reader] = Catalogue("reader", self)
        self.spectra_readers: Catalogue[SpectraReader] = Catalogue("spectra_reader", self)
        self.writers: Catalogue[type[Writer]] = Catalogue("writer", self)
        self.sensors: Catalogue[Sensor] = Catalogue("sensor", self)
        self.truths: Catalogue[type[Truth]] = Catalogue("truth", self)
        self.commands: Catalogue[type[Command]] = Catalogue("command", self)

    @property
    def listed(self) -> list[Provider]:
        """Every plugin. The built-in ones are imported only when they are needed."""
        with self._lock:
            if self._providers is None:
                self._providers = list(_installed())
                for provider in self._providers:
                    if not provider.is_built_in:
                        provider.load()
            return self._providers

    @property
    def providers(self) -> list[Provider]:
        with self._lock:
            for provider in self.listed:
                provider.load()
            return self.listed

    def load(self, kind: str, name: str | None) -> None:
        """Import the built-in plugins that offer a kind, or the one of them that offers a name."""
        hook = f"specflow_{kind}s"
        with self._lock:
            built_in = [each for each in self.listed if each.is_built_in]
            waiting = [each for each in built_in if each.entry and each.may_offer(hook)]
            for provider in sorted(waiting, key=lambda each: not each.may_offer(name or "")):
                if any(item.name == name for p in built_in for item in p.offers.get(kind, ())):
                    return
                provider.load()

    def register(self, plugin: object, name: str | None = None) -> Provider:
        """Add a module or object with hooks that is not installed as a package.

        What it offers replaces anything of the same name that was added in this way.
        """
        provider = Provider(name or str(getattr(plugin, "__name__", type(plugin).__name__)))
        provider.offers = _offers(plugin)
        self.listed.append(provider)
        return provider

    @contextmanager
    def using(self, plugin: object) -> Iterator[None]:
        """Register `plugin` for the length of a block."""
        provider = self.register(plugin)
        try:
            yield
        finally:
            self.listed.remove(provider)


def _installed() -> Iterator[Provider]:
    from importlib.metadata import entry_points

    origins: dict[int, tuple[str, str]] = {}  # each look at a package's metadata parses it anew
    for entry in sorted(entry_points(group="specflow"), key=lambda entry: entry.name):
        if entry.dist and id(entry.dist) not in origins:
            metadata = entry.dist.metadata
            origins[id(entry.dist)] = metadata["Name"], metadata["Version"]
        distribution, version = origins.get(id(entry.dist), ("", ""))
        yield Provider(entry.name, distribution, version, entry=entry)


def _letters(text: str) -> str:
    """The same for a name as for its class: dark-object and DarkObject."""
    return text.lower().replace("-", "").replace("_", "")


def _offers(plugin: object) -> dict[str, list[Any]]:
    # A manager for each plugin: one that raises must not take the others' answers with it.
    manager = pluggy.PluginManager("specflow")
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    manager.check_pending()
    offers = {
        kind: [item for items in getattr(manager.hook, f"specflow_{kind}s")() for item in items]
        for kind in KINDS
    }
    for kind, items in offers.items():
        for item in items:
            if not getattr(item, "name", None):
                raise PluginError(f"the {kind} {item!r} has no `name`")
    return {kind: items for kind, items in offers.items() if items}


registry = Registry()
