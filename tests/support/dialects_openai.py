"""OpenAI's two APIs: their rules for a request, their errors and their streams."""

from tests.support.dialect import PAUSE, Dialect, blocks, joined, parsed
from tests.support.script import Refusal, require, sign


class Chat(Dialect):
    prefix, base, path = "openai-chat", "/v1", "/chat/completions"

    def read(self):
        require(self.body.get("tools") != [], "Invalid 'tools': empty array.")
        for tool in self.body.get("tools", ()):
            self.add_tool(tool["function"]["name"], tool["function"]["parameters"])
        for message in self.body["messages"]:
            content = message.get("content")
            if message["role"] == "tool":
                self.add_result(message["tool_call_id"], joined(content))
                continue
            self.require_answered()
            if message["role"] in ("system", "developer"):
                self.request.system += joined(content)
                continue
            require(content or message.get("tool_calls"), "A message must have content or tool_calls.")
            self.add_content(content or None)
            for call in message.get("tool_calls", ()):
                self.add_call(call["id"], call["function"]["name"], parsed(call["function"]["arguments"]))

    def add_content(self, content):
        for block in blocks(content):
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
                self.add_call(item["call_id"], item["name"], parsed(item["arguments"]))
            elif kind == "function_call_output":
                self.add_result(item["call_id"], joined(item["output"]))
                self.add_content([block for block in blocks(item["output"]) if "image_url" in block])
            elif item["role"] in ("system", "developer"):
                self.request.system += joined(item["content"])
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
