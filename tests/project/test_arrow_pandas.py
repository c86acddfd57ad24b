import subprocess
import sys

PREVIEW_THEN_PLUGIN = """
import contextlib, sys
from tod_dagster.cli import main
from tod_dagster.project.arrow_pandas import restore_pandas

with contextlib.suppress(SystemExit):
    main()
print("pandas" in sys.modules)
restore_pandas()
import pandas, pyarrow
print(pyarrow.array(pandas.Series([float("nan")])).null_count)
"""


def test_a_command_does_without_pandas_and_others_code_has_it_whole(tod):
    tod.write("data/a.csv", "word\nbrief\n")
    command = [sys.executable, "-c", PREVIEW_THEN_PLUGIN, "preview", "workspace/a.csv"]
    assert subprocess.check_output(command, text=True).split()[-3:] == ["brief", "False", "1"]
