"""IPython, as a submission's code meets it in the grader."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.text import SList
from traitlets.config import Config

INSTALLERS = ("pip", "conda", "mamba", "micromamba", "uv")
SHELLS = ("bash", "sh", "script", "cmd")


class GradingShell(InteractiveShell):
    """Shell commands and installers do nothing: they would change the instructor's machine."""

    def system(self, *_: Any, **__: Any) -> None:  # type: ignore[override]
        pass

    def getoutput(self, *_: Any, **__: Any) -> SList:
        return SList()

    def enable_matplotlib(self, gui: Any = None) -> tuple[None, str]:
        return None, "agg"

    def enable_gui(self, gui: Any = None) -> None:
        pass

    def showtraceback(self, *_: Any, **__: Any) -> None:
        pass  # nobody would see it


def start_shell(folder: str) -> Any:
    config = Config({"HistoryManager": {"enabled": False}})
    shell = GradingShell.instance(config=config, ipython_dir=folder, ast_node_interactivity="none")
    for kind, names in (("line", INSTALLERS), ("cell", SHELLS)):
        for name in names:
            shell.register_magic_function(lambda *_: None, kind, name)
    return shell
