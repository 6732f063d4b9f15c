"""Commands as functions that `dir`, `help` and `inspect` see."""

import inspect
import pydoc

import specflow as sf


def test_a_command_is_a_function_with_its_options():
    assert {"select_bands", "run", "stages", "open"} <= set(dir(sf))
    parameters = inspect.signature(sf.run).parameters
    assert parameters["inputs"].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD
    assert parameters["output"].default is inspect.Parameter.empty
    assert str(parameters["workers"]) == "workers: int | None = None"
    assert "compress: " in pydoc.render_doc(sf.run)
    assert "predict" in [stage["name"] for stage in sf.stages().figures()]


def test_help_explains_the_fields_of_a_contract():
    assert "halo: Pixels of context" in pydoc.render_doc(sf.Step)
    assert "produces: The class of what `fit` returns" in pydoc.render_doc(sf.Estimator)
