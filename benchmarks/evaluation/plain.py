"""The plain loop: native tool calls through an OpenAI client, and none of our harness."""

import ast
import io
import json
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

from openai import APIStatusError, OpenAI

from benchmarks.evaluation.job import MAX_JOB_TOKENS, MAX_REPLIES, MAX_REPLY_TOKENS, Attempt, Job

SYSTEM = (
    "You are an agent in the user's Jupyter kernel. Use the tools to do what the user asks, then answer. The user's "
    "variables already exist in the kernel. For a job of several steps, keep a task list with update_tasks."
)
TEXT = {"type": "string"}
TASK = {"type": "object", "properties": {"title": TEXT, "status": {"enum": ["pending", "in_progress", "completed"]}}}
TOOLS = {
    "run_python": ("Run Python in the user's kernel and return its output.", {"code": TEXT}),
    "run_command": ("Run a shell command.", {"command": TEXT}),
    "read_file": ("Read a file.", {"path": TEXT}),
    "edit_file": ("Replace old with new in a file.", {"path": TEXT, "old": TEXT, "new": TEXT}),
    "write_file": ("Write a file.", {"path": TEXT, "content": TEXT}),
    "update_tasks": ("Write the whole task list.", {"tasks": {"type": "array", "items": TASK}}),
}
SPECS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": fields, "required": list(fields)},
        },
    }
    for name, (description, fields) in TOOLS.items()
]


class Tools:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt

    def run_python(self, code):
        tree = ast.parse(code)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        with redirect_stdout(io.StringIO()) as output:
            exec(compile(tree, "<cell>", "exec"), self.attempt.variables)
            if last and (value := eval(ast.unparse(last), self.attempt.variables)) is not None:
                print(value)
        return output.getvalue()

    def run_command(self, command):
        done = subprocess.run(command, shell=True, input="", capture_output=True, text=True, timeout=60)
        return done.stdout + done.stderr

    def read_file(self, path):
        return Path(path).read_text()

    def edit_file(self, path, old, new):
        if (count := self.read_file(path).count(old)) != 1:
            raise ValueError(f"old must occur once, and occurs {count} times")
        return self.write_file(path, self.read_file(path).replace(old, new))

    def write_file(self, path, content):
        Path(path).write_text(content)
        return "Saved."

    def update_tasks(self, tasks):
        self.attempt.tasks = [(task["title"], task["status"]) for task in tasks]
        return "Saved."

    def call(self, name, arguments):
        try:
            return getattr(self, name)(**json.loads(arguments))[:2000] or "(no output)"
        except (Exception, SystemExit) as error:
            return f"{type(error).__name__}: {error}"


def attempt_job(job: Job, endpoint: dict[str, str]) -> Attempt:
    client = OpenAI(base_url=endpoint["url"], api_key=endpoint["key"], timeout=None)
    attempt = Attempt({})
    exec(job.setup, attempt.variables)
    messages = attempt.transcript = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": job.prompt}]
    while attempt.replies < MAX_REPLIES and attempt.output_tokens < MAX_JOB_TOKENS:
        try:
            response = client.chat.completions.create(
                model=endpoint["name"],
                messages=messages,
                tools=SPECS,
                temperature=0,
                max_completion_tokens=MAX_REPLY_TOKENS,
            )
        except APIStatusError as error:
            # llama.cpp answers 500 to a call that it cannot parse: the model's failure. Any other is the set-up's.
            if error.status_code != 500:
                raise
            messages.append({"role": "error", "content": error.message})
            break
        attempt.replies += 1
        attempt.output_tokens += response.usage.completion_tokens
        reply = response.choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            attempt.answer = reply.content or ""
            break
        for call in reply.tool_calls:
            result = Tools(attempt).call(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return attempt
