"""Reads schedules, and triggers their ticks through DBOS instead of waiting for them."""

import asyncio

from dbos import DBOSClient, DBOSPortableJSONSerializer


def get_cron_schedules(scenario):
    rows = scenario.query(
        "SELECT schedule_name, schedule FROM workflow_schedules", "janitor.queues.db"
    )
    return {name: cron for name, cron in rows if name.startswith(f"{scenario.repo.id}/")}


async def trigger_schedule(scenario):
    def send_trigger():
        url = f"sqlite:///{scenario.service.state / 'janitor.queues.db'}"
        client = DBOSClient(system_database_url=url, serializer=DBOSPortableJSONSerializer())
        [name] = get_cron_schedules(scenario)
        client.trigger_schedule(name)
        client.destroy()

    await asyncio.sleep(1)  # ticks are named by the second
    await asyncio.to_thread(send_trigger)
