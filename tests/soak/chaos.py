"""Injects process crashes, database restarts and GitHub faults into a soak."""

import asyncio
import itertools
import shutil
import signal
from collections import Counter
from datetime import timedelta

from app.demo.github import WriteLimit
from app.demo.github.state.accounts import get_current_time
from app.demo.github.state.behaviors import DOCUMENTED_WRITE_LIMITS

LEASE_EXPIRY_SECONDS = 25  # seconds: longer than a lease lasts
WRITES = ("^POST /repos/.*(comments|pulls|reviews)$", "^(POST|PATCH|PUT) /repos/")
# The hourly limit, scaled down so that a soak reaches it. The service does not pace for this one.
SCALED_WRITE_LIMIT = WriteLimit(count=4, window_seconds=3)
MIN_EXPIRING_TOKEN_AGE = timedelta(seconds=3)


class CrashInjector:
    def __init__(self, service, postgres, rng):
        self.done = Counter()
        self.victims = [
            service,
            *service.workers[1:],
        ]  # the first worker is spared, so that its memory tells something
        self._service = service
        self._postgres = postgres
        self._rng = rng

    async def kill(self, *, may_expire_lease):
        """Kill a process. A worker may stay down past its lease and return with an empty disk."""
        [victim] = self._rng.choices(
            self.victims, [3 if process in self._service.workers else 1 for process in self.victims]
        )
        await victim.stop(signal.SIGKILL)
        self.done["kill -9"] += 1
        if victim in self._service.workers and may_expire_lease and self._rng.random() < 0.1:
            await asyncio.sleep(LEASE_EXPIRY_SECONDS)
            await asyncio.to_thread(shutil.rmtree, victim.state)
            self.done["workers replaced by a new machine"] += 1
        await victim.start()

    async def restart_database(self, *, may_expire_lease):
        """Every other time it stays down until each worker has lost its lease."""
        self._postgres.crash()
        await asyncio.sleep(
            LEASE_EXPIRY_SECONDS if may_expire_lease and self.done["database restarts"] % 2 else 1
        )
        self._postgres.start()  # on this thread, whose end would end the server
        self.done["database restarts"] += 1

    async def inject_github_faults(self, owners):
        """Inject faults into the installations that `owners` returns, until cancelled."""
        github = self._service.github
        rng = self._rng
        writes = itertools.cycle(WRITES)
        github.behaviors.write_limits = (*DOCUMENTED_WRITE_LIMITS, SCALED_WRITE_LIMIT)
        faults = {
            "deliveries dropped": github.webhooks.drop_next_deliveries,
            "deliveries repeated": github.webhooks.duplicate_next_deliveries,
            "token expiries": self._expire_tokens,
            "rate limits": lambda: github.faults.rate_limit(
                rng.choice(owners()),
                seconds=2,
                status=rng.choice((403, 429)),
                primary=rng.random() < 0.5,
            ),
        }
        while True:
            for name, inject_fault in rng.sample(list(faults.items()), 2):
                github.faults.fail(next(writes), after=True)
                inject_fault()
                self.done[name] += 1
                await asyncio.sleep(rng.uniform(1, 3))
            await asyncio.shield(self._shuffle())

    def _expire_tokens(self):
        """Their successors lag, and invalidate every ETag. A token never expires while it lags."""
        github = self._service.github
        github.behaviors.token_lag_requests = self._rng.randint(1, 2)
        github.behaviors.token_lag_status = self._rng.choice((401, 403, 404))
        current_time = get_current_time()
        latest_expiry = current_time + github.site.token_lifetime - MIN_EXPIRING_TOKEN_AGE
        for token in github.site.tokens.values():
            if token.expires_at < latest_expiry:
                token.expires_at = current_time

    async def _shuffle(self):
        async with self._service.github.webhooks.hold_deliveries() as held:
            await asyncio.sleep(0.5)
            self._rng.shuffle(held)
            self.done["deliveries shuffled"] += len(held)
