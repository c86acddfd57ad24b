"""Whether a schedule is paused. It is the state behind the toggle in Dagster's UI, and needs no Dagster running."""

import time
from contextlib import suppress

from dagster import DagsterInstance

from tod_dagster.orchestration import private
from tod_dagster.orchestration.history.run_state import SENSED
from tod_dagster.orchestration.location import code_location, repository_origin
from tod_dagster.orchestration.naming import schedule_name, sensor_name
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project

_STOPPED = private.InstigatorStatus.STOPPED


class Toggles:
    def __init__(self, project: Project, instance: DagsterInstance) -> None:
        self._project, self._instance, location = project, instance, None
        # Only `tod serve`'s own Dagster needs a workspace of one location.
        with suppress(TodError):
            location, _ = code_location(project)
        self._states = {
            each.instigator_name: each
            for each in instance.all_instigator_state()
            if location in (None, each.origin.location_name)
        }

    def is_paused(self, sequence: str) -> bool:
        state = self._states.get(schedule_name(sequence))
        return state is not None and state.status == _STOPPED

    def kept_until(self, sequence: str) -> float:
        """Up to when the scheduler has seen to its ticks, or it was paused."""
        state = self._states.get(schedule_name(sequence))
        data = state and state.instigator_data
        return (data.last_iteration_timestamp or 0) if isinstance(data, private.ScheduleInstigatorData) else 0

    def set_paused(self, sequence: str, cron: str, is_paused: bool) -> None:
        """A resumed schedule counts from now, so it does not make up for the runs that it missed."""
        if is_paused == self.is_paused(sequence):
            return
        status = _STOPPED if is_paused else private.InstigatorStatus.RUNNING
        # The scheduler stamps a state that has no last iteration, and could so write back the one from before.
        now = time.time()
        data = private.ScheduleInstigatorData(cron, None if is_paused else now, last_iteration_timestamp=now)
        if state := self._states.get(schedule_name(sequence)):
            self._instance.update_instigator_state(state.with_status(status).with_data(data))
        else:
            origin = repository_origin(code_location(self._project)[0]).get_instigator_origin(schedule_name(sequence))
            self._instance.add_instigator_state(
                private.InstigatorState(origin, private.InstigatorType.SCHEDULE, status, data)
            )

    def copy(self, sequence: str, new: str) -> None:
        """Before a rename, so that its schedule and its sensor are never on if they were off.

        A running schedule goes on from now. Dagster would start a new one when it first sees it, and so skip a time.
        """
        self.forget(new, with_sensors=True)
        now = time.time()
        for before, after in zip(_names(sequence), _names(new), strict=True):
            if state := self._states.get(before):
                origin, data = state.origin.repository_origin.get_instigator_origin(after), state.instigator_data
                if state.status == _STOPPED:
                    self._instance.add_instigator_state(
                        private.InstigatorState(origin, state.instigator_type, _STOPPED, data)
                    )
                elif isinstance(data, private.ScheduleInstigatorData):
                    data = private.ScheduleInstigatorData(data.cron_schedule, now, last_iteration_timestamp=now)
                    self._instance.add_instigator_state(
                        private.InstigatorState(origin, state.instigator_type, private.InstigatorStatus.RUNNING, data)
                    )

    def forget(self, sequence: str, with_sensors: bool = False) -> None:
        """Or a later schedule or trigger of this name would start out paused."""
        for name in _names(sequence) if with_sensors else [schedule_name(sequence)]:
            if state := self._states.pop(name, None):
                self._instance.delete_instigator_state(state.instigator_origin_id, state.selector_id)


def _names(sequence: str) -> list[str]:
    return [schedule_name(sequence), *(sensor_name(sequence, each) for each in SENSED)]
