"""PyMySQL's connection, with what it lacks: bulk reads, a bulk load from memory, and a way out of a long result.

All use of PyMySQL's private names stands here.
"""

from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa
import pymysql
from pymysql.constants import CLIENT, COMMAND, FIELD_TYPE

from tod_dagster.connections.mysql import packets
from tod_dagster.engine.rows import BATCH_BYTES, BATCH_ROWS

if TYPE_CHECKING:
    Base = Any
else:
    Base = pymysql.Connection

_PACKET_BYTES = 16 * 1024
_BUFFER_BYTES = 256 * 1024
_FIRST_BATCH_BYTES = 8 * 1024
"""A preview of a slow view waits for no more."""
_INTEGERS = dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG), int)
_REJECTED_FILE = 2068
_MANY_STATEMENTS, _ONE_STATEMENT = 0, 1


class Driver(Base):  # type: ignore[misc]
    _opportunistic_tls: ClassVar[Any] = None
    _rfile: BufferedReader
    _next_seq_id: int

    def __init__(self, **options: Any) -> None:
        # `local_infile` would let the server ask for any file, in answer to any statement. It stays off, so PyMySQL
        # opens none, and the flag alone tells the server that `load` may follow.
        super().__init__(**options, client_flag=CLIENT.LOCAL_FILES, charset="utf8mb4", program_name="tod")
        self.decoders = _INTEGERS
        self.holds_snapshot = False
        self._rfile = BufferedReader(self._rfile.detach(), _BUFFER_BYTES)

    def _create_ssl_ctx(self, options: Any) -> Any:
        if options:
            return super()._create_ssl_ctx(options)
        # Making one reads all the machine's certificates, which costs more than a small table's copy.
        Driver._opportunistic_tls = Driver._opportunistic_tls or super()._create_ssl_ctx(options)
        return Driver._opportunistic_tls

    def _read_query_result(self, unbuffered: bool = False) -> Any:
        try:
            return super()._read_query_result(unbuffered)
        except RuntimeError:
            self._force_close()
            raise pymysql.OperationalError(
                _REJECTED_FILE, "The server asked for a file of this machine, and got none. Check that it is yours"
            ) from None

    def load(self, statement: str, content: memoryview) -> None:
        """Run LOAD DATA LOCAL. Whatever file the server asks for, it gets `content`."""
        self._execute_command(COMMAND.COM_QUERY, statement)
        if self._read_packet().is_load_local_packet():
            for start in range(0, len(content), _PACKET_BYTES):
                self.write_packet(bytes(content[start : start + _PACKET_BYTES]))
            self.write_packet(b"")
            self._read_ok_packet()

    def run_whole(self, statements: str) -> None:
        """Send several at once, so that the server runs them all even if this process is killed."""
        self._set_option(_MANY_STATEMENTS)
        try:
            self.query(statements)
            while self._result.has_next:
                self.next_result()
        finally:
            self._set_option(_ONE_STATEMENT)

    def _set_option(self, option: int) -> None:
        self._execute_command(COMMAND.COM_SET_OPTION, option.to_bytes(2, "little"))
        self._read_packet()

    def skip_result(self) -> None:
        """Pass over the rest of a result that was left early."""
        if self._result and self._result.unbuffered_active:
            self._result._finish_unbuffered_query()

    def close(self) -> None:
        if self._result and self._result.unbuffered_active:
            # The protocol cannot stop a result, and PyMySQL would read it to its end.
            self._result.unbuffered_active = False
            self._force_close()
        elif self.open:
            super().close()

    def fields(self, select: str) -> list[Any]:
        """With the flags that a cursor's description lacks."""
        self.query(f"{select} LIMIT 0")
        return list(self._result.fields)

    def field_types(self, select: str) -> list[int]:
        with self.cursor() as cursor:
            cursor.execute(f"{select} LIMIT 0")
            return [field[1] for field in cursor.description]

    def raw_batches(self, select: str) -> Iterator[list[pa.Array]]:
        """Columns of bytes, as the server spells them. Leaving early closes a connection that holds no snapshot."""
        self.query(select, unbuffered=True)
        result, most = self._result, _FIRST_BATCH_BYTES
        try:
            while result.unbuffered_active:
                rows, starts = self._rows(most)
                if starts:
                    yield list(packets.columns(rows, starts, result.field_count))
                most = min(8 * most, BATCH_BYTES)
        finally:
            if result.unbuffered_active and not self.holds_snapshot:
                self.close()

    def _rows(self, most: int) -> tuple[bytearray, list[int]]:
        """About so many bytes, and where each row starts in them."""
        rows, starts = bytearray(), list[int]()
        while len(rows) < most and len(starts) < BATCH_ROWS:
            # PyMySQL reads what is not a whole row in the buffer: a long one, the end, an error, a lost connection.
            packet = self._read_packet()
            if self._result._check_packet_is_eof(packet):
                self._result.unbuffered_active = False
                break
            starts.append(len(rows))
            rows += packet.get_all_data()
            with suppress(OSError):
                found, end = packets.whole_rows(self._rfile.peek())
                starts += map(len(rows).__add__, found)
                self._next_seq_id = (self._next_seq_id + len(found)) % 256
                rows += self._read_bytes(end)
        return rows, starts
