"""Each provider's rules for a request, the shape of its errors, and its stream."""

import json
import re

from tests.support.script import Refusal, require, sign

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


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except (TypeError, ValueError):
        return None


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _joined(content):
    return "".join(block.get("text", "") for block in _blocks(content))


class Chat(Dialect):
    prefix, base, path = "openai-chat", "/v1", "/chat/completions"

    def read(self):
        require(self.body.get("tools") != [], "Invalid 'tools': empty array.")
        for tool in self.body.get("tools", ()):
            self.add_tool(tool["function"]["name"], tool["function"]["parameters"])
        for message in self.body["messages"]:
            content = message.get("content")
            if message["role"] == "tool":
                self.add_result(message["tool_call_id"], _joined(content))
                continue
            self.require_answered()
            if message["role"] in ("system", "developer"):
                self.request.system += _joined(content)
                continue
            require(content or message.get("tool_calls"), "A message must have content or tool_calls.")
            self.add_content(content or None)
            for call in message.get("tool_calls", ()):
                self.add_call(call["id"], call["function"]["name"], _parsed(call["function"]["arguments"]))

    def add_content(self, content):
        for block in _blocks(content):
            if image := block.get("image_url"):
                self.add_image(image if isinstance(image, str) else image["url"])
            else:
                self.add_text(block["text"])

    def error(self, status, message, code):
        kind = "invalid_request_error" if status < 429 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def wrong_key(self):
        return Refusal("Incorrect API key provided.", 401, "invalid_api_key")

    def too_long(self, window):
        said = f"This model's maximum context length is {window} tokens. However, your messages resulted in"
        return Refusal(f"{said} {self.request.tokens} tokens.", code="context_length_exceeded")

    def stream(self, reply, serial, written):
        head = {
            "id": f"chatcmpl-{serial}",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": self.body["model"],
        }

        def chunk(delta, finish=None):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk({"role": "assistant", "content": ""})
        yield from (chunk({"reasoning_content": piece}) for piece in reply.split(reply.thinking))
        yield from (chunk({"content": piece}) for piece in reply.split(reply.text))
        yield PAUSE
        for index, call in enumerate(reply.calls):
            function = {"name": call.name, "arguments": ""}
            yield chunk({"tool_calls": [{"index": index, "id": call.id, "type": "function", "function": function}]})
            for piece in reply.split(call.arguments):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        finishes = {"stop": "tool_calls" if reply.calls else "stop", "length": "length", "refusal": "content_filter"}
        yield chunk({}, finishes[reply.finish])
        read = self.request.tokens
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        yield {**head, "choices": [], "usage": usage}
        yield "[DONE]"


class Responses(Chat):
    prefix, path = "openai", "/responses"

    def read(self):
        self.request.system = self.body.get("instructions") or ""
        for tool in self.body.get("tools", ()):
            self.add_tool(tool["name"], tool["parameters"])
        reasoning = None
        for item in self.body["input"]:
            kind = item.get("type", "message")
            if kind == "reasoning":
                reasoning = item.get("encrypted_content")
                require(reasoning == sign(item["id"]), f"The encrypted content for {item['id']} could not be verified.")
            elif kind == "function_call":
                kept = "id" not in item or self.signed.get(item["call_id"], reasoning) == reasoning
                require(kept, f"Item {item.get('id')} was provided without its required 'reasoning' item.")
                self.add_call(item["call_id"], item["name"], _parsed(item["arguments"]))
            elif kind == "function_call_output":
                self.add_result(item["call_id"], _joined(item["output"]))
                self.add_content([block for block in _blocks(item["output"]) if "image_url" in block])
            elif item["role"] in ("system", "developer"):
                self.request.system += _joined(item["content"])
            else:
                self.require_answered()
                require(item["content"], "A message must have content.")
                self.add_content(item["content"])

    def stream(self, reply, serial, written):
        head = {"id": f"resp_{serial}", "object": "response", "created_at": 1, "model": self.body["model"]}
        head |= {"output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        output = []

        def item(start, end, events):
            place = {"item_id": start["id"], "output_index": len(output)}
            yield {"type": "response.output_item.added", "output_index": len(output), "item": start}
            yield from ({**place, **event, "type": f"response.{kind}"} for kind, event in events)
            yield {"type": "response.output_item.done", "output_index": len(output), "item": start | end}
            output.append(start | end)

        yield {"type": "response.created", "response": {**head, "status": "in_progress"}}
        if reply.thinking:
            signature, part = sign(f"rs_{serial}"), {"type": "summary_text", "text": ""}
            self.signed.update((call.id, signature) for call in reply.calls)
            deltas = [{"summary_index": 0, "delta": piece} for piece in reply.split(reply.thinking)]
            yield from item(
                {"type": "reasoning", "id": f"rs_{serial}", "summary": []},
                {"summary": [{**part, "text": reply.thinking}], "encrypted_content": signature},
                [("reasoning_summary_part.added", {"summary_index": 0, "part": part})]
                + [("reasoning_summary_text.delta", delta) for delta in deltas],
            )
        if reply.text:
            deltas = [{"content_index": 0, "delta": piece, "logprobs": []} for piece in reply.split(reply.text)]
            yield from item(
                {"type": "message", "id": f"msg_{serial}", "role": "assistant", "status": "in_progress", "content": []},
                {"status": "completed", "content": [{"type": "output_text", "text": reply.text, "annotations": []}]},
                [("output_text.delta", delta) for delta in deltas],
            )
        yield PAUSE
        for call in reply.calls:
            yield from item(
                {
                    "type": "function_call",
                    "id": f"fc_{call.id}",
                    "call_id": call.id,
                    "name": call.name,
                    "arguments": "",
                },
                {"arguments": call.arguments},
                [("function_call_arguments.delta", {"delta": piece}) for piece in reply.split(call.arguments)],
            )
        read = self.request.tokens
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        reason = {"stop": None, "length": "max_output_tokens", "refusal": "content_filter"}[reply.finish]
        status = "incomplete" if reason else "completed"
        end = {"status": status, "output": output, "usage": usage, "incomplete_details": reason and {"reason": reason}}
        yield {"type": f"response.{status}", "response": head | end}


class Anthropic(Dialect):
    prefix, path = "anthropic", "/messages"
    image_bytes = 5 * 1024 * 1024

    def key(self):
        return self.request.headers.get("x-api-key") or super().key()

    def read(self):
        require(self.body.get("max_tokens"), "max_tokens: Field required")
        require(self.body["messages"][-1]["role"] != "assistant", "The conversation must end with a user message.")
        self.request.system = _joined(self.body.get("system"))
        for tool in self.body.get("tools", ()):
            self.add_tool(tool["name"], tool["input_schema"])
        for message in self.body["messages"]:
            require(message["content"], "messages: all messages must have non-empty content")
            if message["role"] == "assistant":
                self.require_answered()
            signature = None
            for block in _blocks(message["content"]):
                if block["type"] == "thinking":
                    signature = block["signature"]
                    require(signature == sign(block["thinking"]), "Invalid `signature` in `thinking` block")
                elif block["type"] == "tool_use":
                    kept = (
                        message is not self.body["messages"][-2] or self.signed.get(block["id"], signature) == signature
                    )
                    require(kept, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.")
                    self.add_call(block["id"], block["name"], block["input"])
                elif block["type"] == "tool_result":
                    self.add_result(block["tool_use_id"], _joined(block["content"]))
                    for image in _blocks(block["content"]):
                        if image["type"] == "image":
                            self.add_image(image["source"]["data"])
                else:
                    if message["role"] == "user":
                        self.require_answered()
                    self.add_image(block["source"]["data"]) if "source" in block else self.add_text(block["text"])

    def error(self, status, message, code):
        kinds = {400: "invalid_request", 401: "authentication", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
        return {"type": "error", "error": {"type": f"{kinds.get(status, 'api')}_error", "message": message}}

    def wrong_key(self):
        return Refusal("invalid x-api-key", 401)

    def too_long(self, window):
        return Refusal(f"prompt is too long: {self.request.tokens} tokens > {window} maximum")

    def stream(self, reply, serial, written):
        places = iter(range(len(reply.calls) + 2))

        def block(start, deltas):
            index = next(places)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}

        def deltas(kind, key, text):
            return [{"type": f"{kind}_delta", key: piece} for piece in reply.split(text)]

        message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": self.body["model"]}
        usage = {"input_tokens": self.request.tokens, "output_tokens": 1}
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
        if reply.thinking:
            signature = {"type": "signature_delta", "signature": sign(reply.thinking)}
            self.signed.update((call.id, sign(reply.thinking)) for call in reply.calls)
            start = {"type": "thinking", "thinking": "", "signature": ""}
            yield from block(start, [*deltas("thinking", "thinking", reply.thinking), signature])
        if reply.text:
            yield from block({"type": "text", "text": ""}, deltas("text", "text", reply.text))
        yield PAUSE
        for call in reply.calls:
            start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            yield from block(start, deltas("input_json", "partial_json", call.arguments))
        reasons = {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens", "refusal": "refusal"}
        delta = {"stop_reason": reasons[reply.finish], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": written}}
        yield {"type": "message_stop"}


class Google(Dialect):
    prefix, path = "google", ":streamGenerateContent"
    STAND_IN = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
    """What Google's guide says to send for a call that Gemini did not make."""

    def key(self):
        return self.request.headers.get("x-goog-api-key", "")

    def read(self):
        self.request.system = _joined(self.body.get("systemInstruction", {}).get("parts"))
        for tool in (tool for group in self.body.get("tools", ()) for tool in group["functionDeclarations"]):
            self.add_tool(tool["name"], tool.get("parametersJsonSchema") or tool["parameters_json_schema"])
        for content in self.body["contents"]:
            require(content.get("parts"), "contents.parts must not be empty.")
            if content["role"] == "model":
                self.require_answered()
            for part in content["parts"]:
                if call := part.get("functionCall"):
                    if not self.unanswered:
                        signature = part.get("thoughtSignature")
                        require(signature, "Function call is missing a thought_signature in functionCall parts.")
                        require(signature == self.signed.get(call["id"], self.STAND_IN), "Corrupted thought signature.")
                    self.add_call(call["id"], call["name"], call["args"])
                elif result := part.get("functionResponse"):
                    self.add_result(result["id"], "".join(map(str, result["response"].values())))
                    for image in result.get("parts", ()):
                        self.add_image(next(iter(image.values()))["data"])
                elif image := part.get("inlineData"):
                    self.add_image(image["data"])
                elif not part.get("thought"):
                    self.add_text(part["text"])

    def error(self, status, message, code):
        names = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
        details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}] if code else []
        return {
            "error": {"code": status, "message": message, "status": names.get(status, "INTERNAL"), "details": details}
        }

    def wrong_key(self):
        return Refusal("API key not valid. Please pass a valid API key.", code="API_KEY_INVALID")

    def too_long(self, window):
        count = f"The input token count ({self.request.tokens})"
        return Refusal(f"{count} exceeds the maximum number of tokens allowed ({window}).")

    def stream(self, reply, serial, written):
        head = {"modelVersion": self.request.path.split("/")[-1].partition(":")[0], "responseId": f"r{serial}"}

        def chunk(part, **rest):
            return {**head, "candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0, **rest}]}

        yield from (chunk({"text": piece, "thought": True}) for piece in reply.split(reply.thinking))
        yield from (chunk({"text": piece}) for piece in reply.split(reply.text))
        yield PAUSE
        finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[reply.finish]
        for call in reply.calls:
            # Gemini sends arguments as an object, so it drops a call that it could not finish.
            if (arguments := _parsed(call.arguments)) is None:
                finish = "MALFORMED_FUNCTION_CALL"
                continue
            part = {"functionCall": {"id": call.id, "name": call.name, "args": arguments}}
            if call is reply.calls[0]:
                part["thoughtSignature"] = self.signed[call.id] = sign(call.id)
            yield chunk(part)
        read = self.request.tokens
        usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}
        yield {**chunk({"text": ""}, finishReason=finish), "usageMetadata": usage}


DIALECTS = {"openai-chat": Chat, "openai": Responses, "anthropic": Anthropic, "google": Google}
