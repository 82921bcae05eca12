"""Runs the jobs that have no result yet, and prints the table."""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
import venv
from pathlib import Path

import platformdirs

from benchmarks.evaluation import ours, plain
from benchmarks.evaluation.job import Job
from benchmarks.evaluation.jobs import JOBS, SETS
from mel_jupyter.models.local.catalog import sources_for
from mel_jupyter.models.local.server import serve
from mel_jupyter.settings import load_settings

ROOT = Path(__file__).resolve().parents[2]
ARMS = ("ours", "plain", "smolagents")
# The baselines speak OpenAI's dialect, which each provider also serves.
PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GOOGLE_API_KEY"),
    "ollama": ("http://localhost:11434/v1", "OLLAMA_API_KEY"),
}


def endpoint_for(model: str) -> dict[str, str]:
    provider, _, name = model.partition(":")
    if provider == "local":
        server = asyncio.run(serve(sources_for(model), 8192, lambda text, share: None))
        return {"name": server.label, "url": f"{server.address}/v1", "key": server.key}
    settings = load_settings()
    if settings.base_url:
        key = settings.api_key.get_secret_value() if settings.api_key else "none"
        return {"name": name, "url": settings.base_url, "key": key}
    if provider.removesuffix("-chat") not in PROVIDERS:
        sys.exit(f"For the baselines, set MEL_BASE_URL and MEL_API_KEY to {provider}'s OpenAI-compatible address.")
    url, variable = PROVIDERS[provider.removesuffix("-chat")]
    return {"name": name, "url": url, "key": os.environ.get(variable, "none")}


def smolagents_python() -> Path:
    folder = platformdirs.user_cache_path("mel-jupyter") / "smolagents"
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (folder / "ready").exists():
        venv.create(folder)
        packages = ["smolagents[openai]==1.26.0", "pandas", "matplotlib"]
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", "-q", "-p", folder, *packages], check=True)
        (folder / "ready").touch()
    return python


def verdict_on(job: Job, arm: str, model: str) -> dict:
    if arm == "smolagents":
        order = json.dumps({"job": job.name, "endpoint": endpoint_for(model)})
        command = [smolagents_python(), "-m", "benchmarks.evaluation.smol"]
        quiet = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
        return json.loads(subprocess.check_output(command, input=order, text=True, cwd=ROOT, env=quiet))
    endpoint = {} if arm == "ours" else endpoint_for(model)
    with job.stage() as figures:
        attempt = ours.attempt_job(job, model) if arm == "ours" else plain.attempt_job(job, endpoint)
        attempt.figures = figures
        return job.judge(attempt)


def row(arm: str, verdicts: dict[str, dict]) -> str:
    single = [verdict for name, verdict in verdicts.items() if not JOBS[name].multi_step]
    multi = [verdict for name, verdict in verdicts.items() if JOBS[name].multi_step]
    scores = [
        [verdict["passed"] for verdict in single],
        [verdict["passed"] for verdict in multi],
        [verdict["passed"] and verdict["truthful"] for verdict in multi],
        [verdict["passed"] for verdict in verdicts.values()],
    ]
    tokens = sum(verdict["output_tokens"] for verdict in verdicts.values())
    return " | ".join(["", arm, *(f"{sum(marks)}/{len(marks)}" for marks in scores), f"{tokens:,}", ""]).strip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluation", description=__doc__)
    parser.add_argument("-m", "--model", default="local")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--set", choices=SETS, default="tuning")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, metavar="NAME", help="in place of a set")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    options = parser.parse_args()
    rows = []
    for arm in options.arms:
        folder = options.results.resolve() / re.sub(r"[^\w.-]", "_", options.model) / arm
        folder.mkdir(parents=True, exist_ok=True)
        verdicts = {}
        for name in options.jobs or SETS[options.set]:
            saved = folder / f"{name}.json"
            if not saved.exists():
                began = time.monotonic()
                verdict = verdict_on(JOBS[name], arm, options.model) | {"seconds": round(time.monotonic() - began)}
                saved.with_suffix(".partial").write_text(json.dumps(verdict, indent=1))
                saved.with_suffix(".partial").replace(saved)
                print(arm, name, "passed" if verdict["passed"] else "FAILED", f"{verdict['seconds']} s", flush=True)
            verdicts[name] = json.loads(saved.read_text())
        rows.append(row(arm, verdicts))
    print(
        "| Agent | One step | Three steps | With a truthful card | All | Tokens written |", "|---" * 6 + "|", sep="\n"
    )
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
