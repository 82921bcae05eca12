"""smolagents' CodeAgent with its own prompts. Runs in an environment of its own: an order on stdin, a verdict out."""

import json
import sys
from contextlib import redirect_stdout

from smolagents import AgentError, CodeAgent, OpenAIServerModel

from benchmarks.evaluation.job import MAX_JOB_TOKENS, MAX_REPLIES, MAX_REPLY_TOKENS, Attempt, Job
from benchmarks.evaluation.jobs import JOBS


def attempt_job(job: Job, endpoint: dict[str, str]) -> Attempt:
    given: dict = {}
    exec(job.setup, given)
    attempt = Attempt({})

    def count(step, agent):
        attempt.replies += 1
        attempt.output_tokens += step.token_usage.output_tokens if step.token_usage else 0
        attempt.transcript.append([step.model_output, step.observations, str(step.error or "")])
        if attempt.output_tokens >= MAX_JOB_TOKENS:
            agent.interrupt()

    model = OpenAIServerModel(
        endpoint["name"],
        api_base=endpoint["url"],
        api_key=endpoint["key"],
        client_kwargs={"timeout": None},
        temperature=0,
        max_completion_tokens=MAX_REPLY_TOKENS,
    )
    agent = CodeAgent(
        [],
        model,
        max_steps=MAX_REPLIES,
        step_callbacks=[count],
        verbosity_level=-1,
        # Its interpreter forbids files and most imports by default, and the jobs need both.
        additional_authorized_imports=["*"],
        executor_kwargs={"additional_functions": {"open": open}, "timeout_seconds": None},
    )
    variables = {name: value for name, value in given.items() if name not in ("__builtins__", "pd")}
    try:
        attempt.answer = str(agent.run(job.prompt, additional_args=variables))
    except AgentError as error:
        if not agent.interrupt_switch:
            raise
        attempt.transcript.append(str(error))
    attempt.variables = agent.python_executor.state
    return attempt


if __name__ == "__main__":
    order = json.load(sys.stdin)
    job = JOBS[order["job"]]
    with redirect_stdout(sys.stderr), job.stage() as figures:
        attempt = attempt_job(job, order["endpoint"])
        attempt.figures = figures
        verdict = job.judge(attempt)
    json.dump(verdict, sys.stdout)
