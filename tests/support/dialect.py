"""The rules that every provider has for a request."""

import json
import re

from tests.support.script import require

PAUSE = object()
"""The place in a stream where it can be held or dropped."""


class Dialect:
    """One is made for each request. `signed` maps the id of a call to the signature that this model gave it."""

    base = ""
    image_bytes = 20_000_000

    def __init__(self, request, signed):
        self.request, self.body, self.signed = request, request.body, signed
        self.seen, self.unanswered = set(), []

    def key(self):
        return self.request.headers.get("authorization", "").removeprefix("Bearer ")

    def add_tool(self, name, schema):
        require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"Invalid tool name {name!r}.")
        require(name not in self.request.tools, f"Tool names must be unique: {name}.")
        require(schema.get("type") == "object", f"Invalid schema for function '{name}': it must be of type object.")
        require(not {"anyOf", "oneOf", "allOf"} & set(schema), f"Invalid schema for '{name}': a union at the top.")
        for key, value in schema.get("properties", {}).items():
            require(value.get("type") != "array" or "items" in value, f"Invalid schema: array {key} is missing items.")
        self.request.tools.append(name)

    def add_text(self, text):
        require(isinstance(text, str) and text.strip(), "Text content must contain non-whitespace text.")
        self.request.texts.append(text)

    def add_image(self, data):
        require(len(data) <= self.image_bytes, f"image exceeds {self.image_bytes} bytes maximum")
        self.request.images.append(data.rpartition(",")[2])

    def add_call(self, id, name, arguments):
        require(re.fullmatch(r"[\w-]{1,64}", id or "", re.ASCII), f"Invalid tool call id {id!r}.")
        require(id not in self.seen, f"Tool call ids must be unique: {id}.")
        require(re.fullmatch(r"[\w-]{1,64}", name or "", re.ASCII), f"Invalid function name {name!r}.")
        require(isinstance(arguments, dict), "Tool call arguments must be a JSON object.")
        self.seen.add(id)
        self.unanswered.append(id)
        self.request.texts.append(f"{name} {json.dumps(arguments, ensure_ascii=False)}")

    def add_result(self, id, text):
        require(id in self.unanswered, f"Tool result {id!r} does not answer a call in the message before it.")
        self.unanswered.remove(id)
        self.request.results.append(text)
        self.request.texts.append(text)

    def require_answered(self):
        require(not self.unanswered, f"Tool calls were found without results immediately after: {self.unanswered}.")


def parsed(arguments):
    try:
        return json.loads(arguments)
    except (TypeError, ValueError):
        return None


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def joined(content):
    return "".join(block.get("text", "") for block in blocks(content))
