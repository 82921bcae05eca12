"""The `mel-jupyter` command."""

import argparse
import importlib.util
import io
import shutil
import sys
from pathlib import Path

from mel_jupyter.errors import MelError
from mel_jupyter.options import Options, Parser, run_parser, suggestion
from mel_jupyter.shipped import shipped

_USAGE = """\
usage: mel-jupyter COMMAND

  demo [FOLDER]          open the tour in JupyterLab, copying the notebooks to FOLDER
  run [options] PROMPT   run the agent in this terminal
  resume [RUN] [--auto]  continue a run of this workspace
  doctor                 check the model and the kernel
  scheduler              fire schedules whose kernels are gone"""


def main() -> int:
    commands = {"demo": _demo, "run": _run, "resume": _resume, "doctor": _doctor, "scheduler": _scheduler}
    name, *words = sys.argv[1:] or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output is in a legacy code page on Windows, which has no ✓.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if name in ("-h", "--help"):
            print(_USAGE)
        elif name in commands:
            commands[name](words)
        else:
            raise MelError(f"There is no command {name}. {suggestion(name, list(commands))}")
    except MelError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _demo(words: list[str]) -> None:
    parser = Parser("mel-jupyter demo", add_help=True, epilog="Other options go to JupyterLab, as --port=8889 does.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("mel-demo"))
    parsed, for_lab = parser.parse_known_args(words)
    if not importlib.util.find_spec("jupyterlab"):
        raise MelError('The demo needs JupyterLab. In a clone of mel-jupyter, run: pip install ".[lab]"')

    def copy_if_missing(source: str, target: str) -> None:
        if not Path(target).exists():
            shutil.copyfile(source, target)

    if parsed.folder.resolve() != shipped("notebooks").resolve():
        hidden = shutil.ignore_patterns(".*", "__pycache__")
        shutil.copytree(
            shipped("notebooks"), parsed.folder, ignore=hidden, copy_function=copy_if_missing, dirs_exist_ok=True
        )

    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(
        [
            f"--ServerApp.root_dir={parsed.folder.resolve()}",
            "--LabApp.default_url=/lab/tree/tour.ipynb",
            "--ServerApp.allow_root=True",
            *for_lab,
        ]
    )


def _run(words: list[str]) -> None:
    from mel_jupyter.session.session import current_session

    parser = run_parser("mel-jupyter run", add_help=True)
    parser.add_argument("prompt", nargs=argparse.ONE_OR_MORE)
    parsed = parser.parse(words)
    current_session(script=False).start(" ".join(parsed.prompt), Options.from_parsed(parsed))


def _resume(words: list[str]) -> None:
    from mel_jupyter.session.commands import run_command
    from mel_jupyter.session.session import current_session

    run_command(current_session(script=False), "resume", words)


def _doctor(words: list[str]) -> None:
    from mel_jupyter.session.doctor import examine
    from mel_jupyter.session.session import current_session

    Parser("mel-jupyter doctor", add_help=True).parse(words)
    if not examine(current_session(script=False)):
        raise MelError("Put right what is marked ✕, and check again.")


def _scheduler(words: list[str]) -> None:
    from mel_jupyter.session.scheduler import serve

    Parser("mel-jupyter scheduler", add_help=True).parse(words)
    serve()
