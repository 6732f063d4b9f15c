"""What commands that write a table and a plot have in common."""

from collections.abc import Iterable
from pathlib import Path

from specflow.commands.command import Command
from specflow.errors import OptionError
from specflow.options import option
from specflow.report.page import render_plot
from specflow.report.sections import Plot
from specflow.whole_files import check_target, saving

_FORMATS = ("png", "svg", "pdf")


class Plotting(Command):
    """A command with an optional output and an optional plot."""

    output: Path | None = None
    plot: Path | None = option(None, "Also draw a .png, .svg or .pdf.", metavar="FILE.png")
    overwrite: bool = option(False, "Replace existing outputs.")

    def check_outputs(self, files: Iterable[Path], *, is_table: bool = True) -> None:
        """Refuse, before the work, what could not be written after it."""
        inputs = (*files, *self.named_files(but=("output", "plot")))
        if self.plot:
            if self.plot.suffix[1:].lower() not in _FORMATS:
                raise OptionError(f"--plot must end in .{', .'.join(_FORMATS)}")
            if self.output and self.plot.resolve() == self.output.resolve():
                raise OptionError("--plot and --output name the same file")
            check_target(self.plot, overwrite=self.overwrite, inputs=inputs)
        if self.output and is_table:
            if self.output.suffix.lower() != ".csv":
                raise OptionError(
                    f"the result is a .csv table, which {self.output} is not; --plot draws it"
                )
            check_target(self.output, overwrite=self.overwrite, inputs=inputs)

    def save_plot(self, plot: Plot) -> None:
        if self.plot:
            with saving(self.plot, overwrite=self.overwrite) as temporary:
                temporary.write_bytes(render_plot(plot, self.plot.suffix[1:].lower()))
