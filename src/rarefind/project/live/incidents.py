"""Grouping a burst of similar alarms into one incident."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

IDLE_SECONDS = 60
"""The idle timeout of an incident, and the reporting interval of one that continues."""

AlarmRecord = dict[str, Any]


@dataclass
class Incident:
    """`record` starts as the first alarm's. The `reported_` fields describe the last report."""

    record: AlarmRecord
    last_item: int
    last_time: float
    reported_time: float
    reported_count: int = 0

    def take_update(self, now: float) -> list[AlarmRecord]:
        """Return the record and mark it as reported, or nothing if its count is unchanged."""
        if self.reported_count == self.record["count"]:
            return []
        record = self.record | ({"update": True} if self.reported_count else {})
        self.reported_count, self.reported_time = self.record["count"], now
        return [record]


class IncidentTracker:
    """Groups alarms by key, until more than `max_interval` items pass without another."""

    def __init__(self, max_interval: int) -> None:
        self.max_interval, self._open = max_interval, dict[Hashable, Incident]()
        self._ended: list[Incident] = []

    def add_alarm(
        self,
        key: Hashable,
        item_number: int,
        now: float,
        record: AlarmRecord,
        starts_incident: bool,
    ) -> AlarmRecord:
        """Add an alarm's `record`, which has `start` and `end`. Return the incident's record."""
        if (incident := self._open.get(key)) and (
            starts_incident or item_number - incident.last_item > self.max_interval
        ):
            self._ended.append(self._open.pop(key))
        incident = self._open.setdefault(
            key, Incident(record | {"count": 0}, item_number, now, now)
        )
        incident.record |= {"count": incident.record["count"] + 1, "end": record["end"]}
        incident.last_item, incident.last_time = item_number, now
        return incident.record

    def collect_ended(self, item_number: float, now: float) -> list[AlarmRecord]:
        """Close the incidents that have ended by `item_number`, and return their updates."""
        for key, incident in list(self._open.items()):
            if (
                item_number - incident.last_item > self.max_interval
                or now - incident.last_time > IDLE_SECONDS
            ):
                self._ended.append(self._open.pop(key))
        ended, self._ended = (
            sorted(self._ended, key=lambda ended_incident: ended_incident.last_item),
            [],
        )
        return [record for incident in ended for record in incident.take_update(now)]

    def collect_overdue(self, started_before: float, now: float) -> list[AlarmRecord]:
        """Return updates for open incidents that are unreported, or not recently reported."""
        return [
            record
            for incident in self._open.values()
            if incident.reported_time
            <= (now - IDLE_SECONDS if incident.reported_count else started_before)
            for record in incident.take_update(now)
        ]
