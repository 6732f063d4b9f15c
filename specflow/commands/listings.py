"""`specflow stages` and `specflow plugins`."""

import json
import textwrap

from specflow.commands.command import Command, Message, Outcome
from specflow.options import option
from specflow.pipeline.schema import pipeline_schema
from specflow.registry.discovery import registry


class Stages(Command):
    """List the installed stages."""

    name = "stages"

    json_schema: bool = option(False, "Print the JSON Schema of pipeline files instead.")

    def run(self) -> Outcome:
        if self.json_schema:
            return Message(json.dumps(schema := pipeline_schema(), indent=1), schema)
        found = [
            {"name": name, "summary": stage.summary(), "plugin": provider.name}
            for name, stage, provider in registry.stages.entries()
        ]
        names, plugins = (max(len(each[key]) for each in found) for key in ("name", "plugin"))
        lines = [f"{s['name']:{names}}  {s['plugin']:{plugins}}  {s['summary']}" for s in found]
        return Message(
            "\n".join([*lines, "", "For a stage's options: specflow run ! NAME --help"]), found
        )


class Plugins(Command):
    """List the installed plugins, and what each offers."""

    name = "plugins"

    def run(self) -> Outcome:
        found, lines = [], []
        for provider in registry.providers:
            offers = {
                f"{kind}s": [i.name for i in items] for kind, items in provider.offers.items()
            }
            found.append(vars(provider) | {"offers": offers})
            lines.append(
                f"{provider}" + (f"\n  BROKEN: {provider.error}" if provider.error else "")
            )
            for kind, names in offers.items():
                indents = {"initial_indent": f"  {kind:10} ", "subsequent_indent": " " * 13}
                lines.append(textwrap.fill(", ".join(names), 90, break_on_hyphens=False, **indents))  # type: ignore[arg-type]
        return Message("\n".join(lines), found)
