"""A broken plugin stops no other, and a clash of names is never settled silently."""

import pytest

import specflow as sf
from specflow.registry.discovery import Registry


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
        with pytest.raises(sf.PluginError, match=r"kernels \(specflow-imaging .*\) and Rival"):
            sf.installed.kernels["gaussian"]
