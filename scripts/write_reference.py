"""Writes docs/commands.md from the commands' help, and docs/python.md from the public docstrings.

Run it after changing either. A test fails until you do.
"""

import inspect
import re
from pathlib import Path

import typer

import toprank
from toprank.cli.main import app
from toprank.damage import vectors
from toprank.rankers import ranksvm_coef

DOCS = Path(__file__).parents[1] / "docs"
SOURCE = "`scripts/write_reference.py` writes this page from"


def command_sections(command, path):
    subcommands = getattr(command, "commands", {})
    if not subcommands or command.invoke_without_command:
        rows = [f"| `{usage(each)}` | {described(each)} |" for each in command.params]
        table = ["| Argument | Meaning |", "|---|---|", *rows] if rows else []
        yield "\n".join([f"## {path}", "", inspect.cleandoc(command.help), "", *table]).strip()
    for name, subcommand in subcommands.items():
        yield from command_sections(subcommand, f"{path} {name}")


def usage(parameter):
    value = "" if getattr(parameter, "is_flag", False) else parameter.metavar or parameter.name.split("_")[-1].upper()
    names = ", ".join(parameter.opts + parameter.secondary_opts) if parameter.param_type_name == "option" else ""
    return f"{names} {value}".strip()


def described(parameter):
    default = (
        "" if parameter.default is None or isinstance(parameter.default, bool) else f"Default: {parameter.default}."
    )
    return " ".join(filter(None, [parameter.help, "Required." if parameter.required else default]))


def python_section(name, value):
    return f"## {name}\n\n```text\n{re.sub(r' *# doctest.*', '', inspect.getdoc(value))}\n```"


def pages():
    public = {name: getattr(toprank, name) for name in toprank.__all__}
    public |= {f"damage.vectors.{name}": getattr(vectors, name) for name in ("read_footprints", "read_labels")}
    public["rankers.ranksvm_coef"] = ranksvm_coef
    commands = [
        f"# Commands\n\n{SOURCE} `--help`. `toprank --version` prints the version.",
        *command_sections(typer.main.get_command(app), "toprank"),
    ]
    python = [
        f"# Python\n\n{SOURCE} the docstrings. Import each name from `toprank`.",
        "The metrics are in [Rankers](rankers.md).",
        *(python_section(name, value) for name, value in public.items()),
    ]
    return {"commands.md": "\n\n".join(commands) + "\n", "python.md": "\n\n".join(python) + "\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
