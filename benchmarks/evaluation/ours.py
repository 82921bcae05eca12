"""Our agent, through `mel_jupyter.run` in an IPython shell."""

import io
from contextlib import redirect_stdout, suppress

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import mel_jupyter
from benchmarks.evaluation.job import MAX_REPLIES, Attempt, Job


def attempt_job(job: Job, model: str) -> Attempt:
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.reset()
    # Not run as a cell, or the agent would be shown the data in its source.
    exec(job.setup, shell.user_ns)
    with redirect_stdout(io.StringIO()) as card, suppress(mel_jupyter.MelError):
        # Ticks and the reading of named files are round-trips too, though the embedded model writes none of them.
        mel_jupyter.run(job.prompt, model=model, auto=True, fresh=True, new=True, max_steps=2 * MAX_REPLIES)
    run = mel_jupyter.last_run()
    if run is None or run.status == "failed":
        raise SystemExit(f"{job.name} could not be run:\n{card.getvalue()}")
    tasks = [(task.title, task.status) for task in run.tasks]
    usage = run.usage
    return Attempt(shell.user_ns, run.answer, tasks, card.getvalue().splitlines(), usage.requests, usage.output_tokens)
