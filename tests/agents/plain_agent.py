"""A minimal ACP agent. It forwards each prompt to the model, and cannot resume a session."""

import json
import sys
import urllib.request


def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def request_completion(blocks):
    body = {
        "model": sys.argv[2],
        "stream": True,
        "tools": [{"type": "function", "function": {"name": "none"}}],
    }
    body["messages"] = [{"role": "user", "content": blocks}]
    with urllib.request.urlopen(
        f"{sys.argv[1]}/v1/chat/completions", json.dumps(body).encode()
    ) as stream:
        events = [json.loads(line[5:]) for line in stream if line.strip()]
    return "".join(
        choice["delta"].get("content", "") for event in events for choice in event["choices"]
    )


print("A banner that is not JSON.", flush=True)
with open("/repo/requests.jsonl", "a", buffering=1) as request_log:  # noqa: PTH123
    for line in sys.stdin:
        request_log.write(line)
        call = json.loads(line)
        if call["method"] != "session/prompt":
            send_message(id=call["id"], result={"protocolVersion": 1, "sessionId": "only"})
            continue
        text = request_completion(call["params"]["prompt"])
        for character in text:
            update = {
                "sessionUpdate": "agent_message_chunk",
                "content": {"type": "text", "text": character},
            }
            send_message(method="session/update", params={"sessionId": "only", "update": update})
        if "exit" in text:
            sys.exit(0)
        send_message(
            id=call["id"],
            result={"stopReason": "max_tokens" if "truncated" in text else "end_turn"},
        )
