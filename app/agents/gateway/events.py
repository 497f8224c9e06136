"""Reads the events of a model response, in any of the supported APIs."""

from collections.abc import AsyncIterator

import httpx
import msgspec

from app.agents.gateway.apis import Json

_GEMINI_REFUSAL_REASONS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION")


async def iter_chunks(response: httpx.Response, is_streaming: bool) -> AsyncIterator[bytes]:
    """Yield each line of a stream, or the complete body.

    `aiter_lines` is unsuitable: it also splits at U+2028 in the model's text.
    """
    if not is_streaming:
        yield await response.aread()
        return
    line = bytearray()
    async for chunk in response.aiter_bytes():
        for part in chunk.splitlines(keepends=True):
            line += part
            if part.endswith(b"\n"):
                yield bytes(line)
                line.clear()
    if line:
        yield bytes(line)


def parse_event(data: bytes) -> Json:
    try:
        return msgspec.json.decode(data.removeprefix(b"data:"), type=Json)
    except ValueError:
        return {}


def is_final_message(event: Json) -> bool:
    match event:
        case {
            "type": "response.output_item.done",
            "item": {"type": "message", "content": [*parts]} as item,
        }:
            has_text = any(isinstance(part, dict) and part.get("text") for part in parts)
            return has_text and item.get("phase") != "commentary"
    return False


def find_error(event: Json) -> object | None:
    """Return only the error: a failed response also echoes the request's text."""
    match event:
        case {"type": "response.failed", "response": dict(response)}:
            return response.get("error") or {"message": "The response failed"}
        case {"error": error} if error:
            return error  # type: ignore[no-any-return]
        case {"type": "error"}:
            return event
    return None


def find_refusal(event: Json) -> str | None:
    """Return the provider's word for the refusal that `event` reports, if it reports one."""
    match event:
        case (
            {"item": {"content": [{"type": "refusal"}, *_]}}
            | {"delta": {"stop_reason": "refusal"}}
            | {"stop_reason": "refusal"}
        ):
            return "refusal"
        case {"choices": [{"delta": {"refusal": str(text)}}, *_]} if text:
            return "refusal"
        case {"response": {"incomplete_details": {"reason": "content_filter"}}} | {
            "choices": [{"finish_reason": "content_filter"}, *_]
        }:
            return "content_filter"
        case {"candidates": [{"finishReason": str(reason)}, *_]} if (
            reason in _GEMINI_REFUSAL_REASONS
        ):
            return reason
        case {"promptFeedback": {"blockReason": str(reason)}}:
            return reason
    return None


def find_model_name(event: Json) -> str | None:
    """Return the model that answered, which an alias or a deployment's name may hide."""
    match event:
        case (
            {"response": {"model": str(name)}}
            | {"message": {"model": str(name)}}
            | {"model": str(name)}
            | {"modelVersion": str(name)}
        ):
            return name
    return None
