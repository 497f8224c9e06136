"""Encodes a scripted reply as the event stream of each model API."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from app.demo.model.actions import CallTool, RunShell
from app.demo.model.script import ScriptedReply, UnscriptedRequestError
from app.domain.usage import TokenUsage

Json = dict[str, Any]

_COMMAND_TIMEOUT_MS = 30_000
_CODE_MODE_TOOL = "exec"


def to_tool_call(tool: RunShell | CallTool, tool_names: Collection[str]) -> CallTool:
    """Convert `tool` to a call. A `RunShell` uses the first known shell tool in `tool_names`."""
    if isinstance(tool, CallTool):
        return tool
    arguments = {"cmd": tool.command, "yield_time_ms": _COMMAND_TIMEOUT_MS}
    program = f"const r = await tools.exec_command({json.dumps(arguments)}); text(r.output);"
    described_arguments = {"command": tool.command, "description": "Run a command"}
    shells = (
        CallTool("exec_command", arguments),
        CallTool(
            _CODE_MODE_TOOL,
            {"source": f'// @exec: {{"yield_time_ms": {2 * _COMMAND_TIMEOUT_MS}}}\n{program}'},
        ),
        *(CallTool(name, described_arguments) for name in ("Bash", "bash", "run_shell_command")),
    )
    for shell in shells:
        if shell.name in tool_names:
            return shell
    raise UnscriptedRequestError(f"The agent offers no shell among {sorted(tool_names)}")


def stream_responses_reply(
    reply: ScriptedReply, call: CallTool | None, name: str
) -> Iterator[Json]:
    yield {"type": "response.created", "response": {"id": f"resp_{name}"}}
    for index, text in enumerate(reply.texts):
        item: Json = {"type": "message", "role": "assistant", "id": f"msg_{name}_{index}"}
        # Current models label the text that precedes a tool call as a progress message.
        is_commentary = call or text in reply.commentary
        item["phase"] = "commentary" if is_commentary else "final_answer"
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        yield {"type": "response.output_text.delta", "delta": text}
        yield {
            "type": "response.output_item.done",
            "item": item | {"content": [{"type": "output_text", "text": text}]},
        }
    if reply.stream_error:
        failure = {"status": "failed", "error": reply.stream_error, "usage": None}
        yield {"type": "response.failed", "response": {"id": f"resp_{name}", **failure}}
        return
    if reply.refusal:
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "refusal", "refusal": reply.refusal}],
        }
        yield {"type": "response.refusal.delta", "delta": reply.refusal}
        yield {"type": "response.output_item.done", "item": item}
    if call:
        item = {"type": "function_call", "arguments": json.dumps(call.arguments)}
        if call.name == _CODE_MODE_TOOL:
            item = {"type": "custom_tool_call", "input": call.arguments["source"]}
        yield {
            "type": "response.output_item.done",
            "item": item | {"call_id": name, "name": call.name},
        }
    response: Json = {"id": f"resp_{name}"}
    if usage := reply.usage:
        response["usage"] = {
            "input_tokens": usage.input + usage.cached,
            "input_tokens_details": _build_cache_details(usage),
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.tokens + usage.cached,
        }
    yield {"type": "response.completed", "response": response}


def _build_cache_details(usage: TokenUsage) -> Json:
    return {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written}


def stream_chat_reply(reply: ScriptedReply, call: CallTool | None, name: str) -> Iterator[Json]:
    def build_chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return {
            "id": name,
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
        }

    yield build_chunk({"role": "assistant"})
    if reply.texts:
        yield build_chunk({"content": "\n".join(reply.texts)})
    if reply.stream_error:
        yield {"error": reply.stream_error}
        return
    if reply.refusal:
        yield build_chunk({"refusal": reply.refusal})
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        yield build_chunk(
            {"tool_calls": [{"index": 0, "id": name, "type": "function", "function": function}]}
        )
    yield build_chunk({}, "tool_calls" if call else "stop")
    if usage := reply.usage:
        token_counts = {
            "prompt_tokens": usage.input + usage.cached,
            "prompt_tokens_details": _build_cache_details(usage),
            "completion_tokens": usage.output,
        }
        yield {"id": name, "choices": [], "usage": token_counts}


def build_chat_completion(text: str, name: str) -> Json:
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": "stop",
    }
    return {
        "id": name,
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [choice],
    }


def stream_anthropic_reply(
    reply: ScriptedReply, call: CallTool | None, name: str
) -> Iterator[Json]:
    usage = reply.usage
    token_counts = {}
    if usage:
        token_counts = {
            "input_tokens": usage.input - usage.cache_written,
            "cache_creation_input_tokens": usage.cache_written,
            "cache_read_input_tokens": usage.cached,
        }
    message = {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
    }
    yield {"type": "message_start", "message": message | {"usage": token_counts}}
    blocks: list[tuple[Json, Json]] = []
    if reply.texts:
        blocks.append(
            ({"type": "text", "text": ""}, {"type": "text_delta", "text": "\n".join(reply.texts)})
        )
    if call:
        arguments = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        blocks.append(({"type": "tool_use", "id": name, "name": call.name, "input": {}}, arguments))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if reply.stream_error:
        yield {"type": "error", "error": {"type": "api_error", **reply.stream_error}}
        return
    stop_delta = {"stop_reason": "tool_use" if call else "end_turn"}
    if reply.refusal:
        stop_delta = {"stop_reason": "refusal"}
    yield {
        "type": "message_delta",
        "delta": stop_delta,
        "usage": {"output_tokens": usage.output} if usage else {},
    }
    yield {"type": "message_stop"}


def stream_gemini_reply(reply: ScriptedReply, call: CallTool | None, name: str) -> Iterator[Json]:
    parts: list[Json] = [{"text": "\n".join(reply.texts)}] if reply.texts else []
    if call:
        parts.append({"functionCall": {"id": name, "name": call.name, "args": call.arguments}})
    yield {"responseId": name, "candidates": [{"content": {"role": "model", "parts": []}}]}
    candidate: Json = {"content": {"role": "model", "parts": parts}}
    if reply.stream_error:
        yield {"candidates": [candidate]}
        yield {"error": reply.stream_error}
        return
    finish_reason = "SAFETY" if reply.refusal else "STOP"
    event: Json = {"candidates": [candidate | {"finishReason": finish_reason}]}
    if usage := reply.usage:
        event["usageMetadata"] = {
            "promptTokenCount": usage.input + usage.cached,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output,
        }
    yield event
