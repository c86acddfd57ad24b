"""A flow's `automation` as Dagster's condition, and the sensor that evaluates those."""

from collections.abc import Iterable

from dagster import (
    AssetKey,
    AssetSelection,
    AutomationCondition,
    AutomationConditionSensorDefinition,
    DefaultSensorStatus,
    SensorDefinition,
)

from tod_dagster.flows.library import Library
from tod_dagster.flows.schedule import Automation
from tod_dagster.orchestration.definitions.schedules import next_run
from tod_dagster.orchestration.naming import salted
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Message


def automation_faults(library: Library) -> dict[str, str]:
    """By flow."""
    faults: dict[str, str] = {}
    for name, flow in library.flows.items():
        try:
            if flow.automation and library.shares_a_target(name):
                raise TodError("another flow writes the same dataset, so only a job can run it. Schedule a sequence.")
            if flow.automation and flow.automation != "eager":
                next_run(flow.automation)
        except TodError as error:
            faults[name] = Message(f"{flow.where}: automation: ", error)
    return faults


def condition_of(automation: Automation) -> AutomationCondition[AssetKey]:
    """Dagster's `eager` and `on_cron` would wait for ever for a source that no asset makes."""
    is_idle = ~AutomationCondition.any_deps_in_progress() & ~AutomationCondition.in_progress()
    if automation == "eager":
        is_due = AutomationCondition.newly_missing() | AutomationCondition.any_deps_updated()
        is_ready, label = ~AutomationCondition.any_deps_missing().allow(AssetSelection.all()) & is_idle, "eager"
    else:
        is_due = AutomationCondition.cron_tick_passed(automation.cron, automation.timezone)
        is_ready, label = is_idle, f"at {automation.cron} ({automation.timezone})"
    return (AutomationCondition.in_latest_time_window() & is_due.since_last_handled() & is_ready).with_label(label)


def automation_sensor(keys: Iterable[AssetKey], own: Iterable[SensorDefinition], salt: str) -> SensorDefinition:
    """Dagster's default one starts out stopped. An asset has only one, so the user's keep what they select."""
    target: AssetSelection = AssetSelection.assets(*keys)
    for sensor in own:
        if isinstance(sensor, AutomationConditionSensorDefinition):
            target -= sensor.asset_selection
    return AutomationConditionSensorDefinition(
        salted("tod_automation", salt),
        target=target,
        description="Runs the flows that have an `automation`.",
        default_status=DefaultSensorStatus.RUNNING,
    )
