"""Charges a session's model responses to its budget."""

import asyncio

from app.agents.gateway.pricing import calculate_response_cost
from app.agents.gateway.request_filter import InferenceRequest
from app.agents.gateway.upstream import Upstream
from app.agents.gateway.usage_counter import UsageCounter
from app.agents.session import UsageMeter

_MAX_RECORDED_NAME_CHARACTERS = 100


class UsageRecorder:
    def __init__(self, upstream: Upstream, meter: UsageMeter) -> None:
        self._upstream = upstream
        self._meter = meter
        self._tasks: list[asyncio.Task[None]] = []
        self._charged_part_hashes: set[int] = set()

    def create_counter(self, inference: InferenceRequest) -> UsageCounter:
        """Each request repeats the conversation, but only its new parts are uncached input."""
        new_request_bytes = sum(
            size
            for part_hash, size in inference.part_sizes.items()
            if part_hash not in self._charged_part_hashes
        )
        return UsageCounter(self._upstream.api, new_request_bytes)

    def record_usage(self, inference: InferenceRequest, counter: UsageCounter) -> None:
        """Record in a separate task, so that a client disconnect cannot cancel it."""
        if counter.usage.tokens:
            self._charged_part_hashes.update(inference.part_sizes)
            self._tasks.append(asyncio.create_task(self._charge(inference, counter)))

    async def wait_until_recorded(self) -> None:
        await asyncio.shield(asyncio.gather(*self._tasks))
        self._tasks = [task for task in self._tasks if not task.done()]

    async def check_budget(self) -> None:
        await self.wait_until_recorded()
        self._meter.check_budget_remaining()

    async def _charge(self, inference: InferenceRequest, counter: UsageCounter) -> None:
        cost = await calculate_response_cost(
            counter.usage, counter.model or inference.model, self._upstream
        )
        if cost.money is None and counter.model not in (None, inference.model):
            cost = await calculate_response_cost(counter.usage, inference.model, self._upstream)
        if inference.has_tools:
            effort = inference.effort and inference.effort[:_MAX_RECORDED_NAME_CHARACTERS]
            cost = cost.replace(
                model=inference.model[:_MAX_RECORDED_NAME_CHARACTERS], effort=effort
            )
        await self._meter.add_response_cost(cost)
