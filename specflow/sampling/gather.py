"""Finds the kind of truth that was given, and takes samples by it."""

from functools import cached_property
from pathlib import Path
from typing import Any

from specflow.api.scenes import SceneOptions
from specflow.errors import OptionError
from specflow.identity import files_in
from specflow.learning.samples import Samples
from specflow.options import Options, flag
from specflow.registry.discovery import registry
from specflow.remote import as_path
from specflow.sampling.reference import with_reference
from specflow.sampling.sample_file import check_table_target, write_samples
from specflow.sampling.truth import Truth


class SampleOptions(SceneOptions):
    """The inputs, their stages, and the options of any installed kind of truth."""

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**with_reference(values))

    @classmethod
    def extra_options(cls) -> list[type[Options]]:
        return [*super().extra_options(), *registry.truths]

    @property
    def truth_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.command_extras.items() if value is not None}

    @cached_property
    def truth(self) -> Truth:
        given = self.truth_options
        kinds = [kind for kind in registry.truths if kind.applies(self, given)]
        if not kinds:
            ways = "; ".join(kind.usage for kind in registry.truths)
            raise OptionError(f"there is no truth for the input; give one of: {ways}")
        kind, *others = kinds
        if others:
            raise OptionError(
                f"{kind.usage} and {others[0].usage} are two kinds of truth; give one"
            )
        for name in sorted(given.keys() - kind.model_fields.keys()):
            title = kind.summary().rstrip(".")
            own = [each for each in type(self).model_fields if each.endswith(f"_{name}")]
            hint = f"; did you mean {flag(own[0])}?" if own else ""
            raise OptionError(f"{flag(name)} does not go with {title[0].lower()}{title[1:]}{hint}")
        return kind(**given)

    def gather(self, truth: Truth | None = None) -> Samples:
        """The samples by the truth that was given, or by a changed copy of it."""
        truth = truth or self.truth
        samples = truth.gather(self)
        return samples.replace(files=samples.files + files_in([value for _, value in truth]))

    @property
    def label_heading(self) -> str:
        """The heading of the labels in a written table."""
        field = str(self.extras.get("field") or "")
        return field if field and not field.isdecimal() else "class"


def sample(
    inputs: Any = (), *, output: str | Path | None = None, overwrite: bool = False, **options: Any
) -> Samples:
    """Take samples from files or a `Raster`, with the options of `specflow sample`.

    With `output` they are also written as a table.
    """
    chosen = SampleOptions(inputs=inputs, **options)
    if output is None:
        return chosen.gather()
    target, named = as_path(output), files_in([value for _, value in chosen])
    check_table_target(target, overwrite=overwrite, inputs=named)
    samples = chosen.gather()
    write_samples(target, samples, field=chosen.label_heading, overwrite=overwrite)
    return samples
