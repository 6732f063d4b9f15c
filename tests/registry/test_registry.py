"""A broken plugin stops no other, and a clash of names is never settled silently."""

import sys

import pytest

import specflow as sf
from specflow.cli.application import _postpone_import
from specflow.errors import PluginError
from specflow.registry.discovery import KINDS, Registry
from support import Dilate


def test_a_broken_plugin_is_reported_and_the_others_load(tmp_path, monkeypatch):
    (info := tmp_path / "shaky-3.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shaky\nVersion: 3.0\n")
    (info / "entry_points.txt").write_text("[specflow]\nshaky = shaky_plugin\n")
    (tmp_path / "shaky_plugin.py").write_text("import nothing_of_the_kind")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(sf.SpecflowWarning, match=r"shaky \(shaky 3.0\) is broken.*nothing_of"):
        assert "predict" in Registry().stages


def test_a_name_offered_twice_names_both_providers():
    class Rival:
        @sf.hookimpl
        def specflow_kernels(self):
            return [sf.Kernel("gaussian", abs)]

    with sf.installed.using(Rival()):
        assert sf.installed.kernels["linear"].of == "dot"
        with pytest.raises(PluginError, match=r"kernels \(specflow-imaging .*\) and Rival"):
            sf.installed.kernels["gaussian"]


def offering(*stages):
    class Cell:
        @sf.hookimpl
        def specflow_stages(self):
            return stages

    return Cell()


def test_registering_again_replaces():
    first, second = (type("Same", (Dilate,), {"name": "mine"}) for _ in range(2))
    registry = Registry()
    registry.register(offering(first, Dilate))
    registry.register(offering(second))
    assert (registry.stages["mine"], registry.stages["dilate"]) == (second, Dilate)


def test_a_plugin_keeps_a_name_that_a_later_built_in_takes():
    registry = Registry()
    later = registry.register(offering(built_in := type("Ours", (Dilate,), {})))
    later.distribution = "specflow-imaging"
    assert registry.stages["dilate"] is built_in
    registry.register(offering(Dilate)).distribution = "theirs"
    assert registry.stages["dilate"] is Dilate
    assert registry.stages.from_packages("dilate", {"specflow-imaging"}) is built_in


def test_a_built_in_plugin_is_imported_only_for_what_it_offers():
    registry = Registry()
    assert "calc" in registry.stages
    assert [each.name for each in registry.listed if each.offers] == ["spatial"]
    whole = sf.installed.providers
    for kind in KINDS:
        offered = {item.name for each in whole for item in each.offers.get(kind, ())}
        assert set(getattr(Registry(), f"{kind}s").names()) == offered


def test_a_postponed_import_happens_at_the_first_use(tmp_path, monkeypatch):
    (tmp_path / "costly").mkdir()
    (tmp_path / "costly/__init__.py").write_text("VALUE = 3")
    (tmp_path / "costly/part.py").write_text("from costly import VALUE")
    monkeypatch.syspath_prepend(tmp_path)
    _postpone_import("costly")
    import costly

    assert "VALUE" not in vars(costly)
    from costly.part import VALUE

    try:
        assert VALUE == costly.VALUE == 3
    finally:  # Other tests would take so new a module for edited code.
        del sys.modules["costly"], sys.modules["costly.part"]
