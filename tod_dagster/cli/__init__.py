"""The command line. Commands import what they need when they run, so that `tod --help` stays quick."""

import signal

from tod_dagster.project.garbage_collector import collect_seldom


def main() -> None:
    collect_seldom()
    from tod_dagster.cli.app import OWN_PROCESS, app

    # A polite kill undoes a stage, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="tod", obj=OWN_PROCESS)
