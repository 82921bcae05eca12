"""Anthropic's and Google's APIs, and the table of all four."""

from tests.support.dialect import PAUSE, Dialect, blocks, joined, parsed
from tests.support.dialects_openai import Chat, Responses
from tests.support.script import Refusal, require, sign


class Anthropic(Dialect):
    prefix, path = "anthropic", "/messages"
    image_bytes = 5 * 1024 * 1024

    def key(self):
        return self.request.headers.get("x-api-key") or super().key()

    def read(self):
        require(self.body.get("max_tokens"), "max_tokens: Field required")
        require(self.body["messages"][-1]["role"] != "assistant", "The conversation must end with a user message.")
        self.request.system = joined(self.body.get("system"))
        for tool in self.body.get("tools", ()):
            self.add_tool(tool["name"], tool["input_schema"])
        for message in self.body["messages"]:
            require(message["content"], "messages: all messages must have non-empty content")
            if message["role"] == "assistant":
                self.require_answered()
            signature = None
            for block in blocks(message["content"]):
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
                    self.add_result(block["tool_use_id"], joined(block["content"]))
                    for image in blocks(block["content"]):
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
            return ({"type": f"{kind}_delta", key: piece} for piece in reply.split(text))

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
        self.request.system = joined(self.body.get("systemInstruction", {}).get("parts"))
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
            if (arguments := parsed(call.arguments)) is None:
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
