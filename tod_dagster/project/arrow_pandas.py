"""Arrow imports pandas, wherever that is installed, when it first makes an array. That takes 0.2 s."""

import sys
from contextlib import suppress

_is_spared = False


class _Absent:
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)


def spare_pandas() -> None:
    """For a process that runs only tod's own code. Arrow still imports pandas once it is asked for a frame."""
    global _is_spared
    import pyarrow as pa

    _is_spared = True
    sys.meta_path.insert(0, absent := _Absent())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(absent)


def restore_pandas() -> None:
    """Before others' code, whose Series Arrow would take for a plain list."""
    if _is_spared:
        import pyarrow as pa

        with suppress(ImportError):
            pa.array([]).to_pandas()
