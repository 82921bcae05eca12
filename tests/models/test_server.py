"""The other tests rely on the scripted server to refuse what a provider would."""

import httpx2
import pytest

from tests.support.server import KEY, ScriptedServer

USER = {"role": "user", "content": "Go."}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "ok"}
FORGED = {"type": "thinking", "thinking": "Hmm.", "signature": "forged"}
UNSIGNED = {"role": "model", "parts": [{"functionCall": {"id": "a", "name": "f", "args": {}}}]}


def calling(arguments="{}"):
    return {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": arguments}}]}


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/chat/completions", {"messages": [USER, calling(), USER]}, "without results"),
        ("/chat/completions", {"messages": [USER, RESULT]}, "does not answer"),
        ("/chat/completions", {"messages": [USER, calling(), RESULT, calling(), RESULT]}, "unique"),
        ("/chat/completions", {"messages": [USER, calling('{"a'), RESULT]}, "JSON object"),
        ("/chat/completions", {"messages": [USER, {"role": "assistant", "content": ""}]}, "must have content"),
        ("/responses", {"input": [USER], "tools": [{"name": "f", "parameters": {"type": "array"}}]}, "Invalid schema"),
        ("/responses", {"input": [{"type": "reasoning", "id": "r", "encrypted_content": "x"}]}, "verified"),
        ("/messages", {"max_tokens": 9, "messages": [{"role": "assistant", "content": [FORGED]}, USER]}, "signature"),
        ("/m:streamGenerateContent", {"contents": [UNSIGNED]}, "thought_signature"),
    ],
)
def test_a_bad_request_is_refused_and_fails_the_test(path, body, message):
    with pytest.raises(AssertionError, match=message), ScriptedServer() as server:
        headers = {"Authorization": f"Bearer {KEY}", "x-goog-api-key": KEY}
        status = httpx2.post(server.url + path, json=body, headers=headers).status_code
    assert status == 400
