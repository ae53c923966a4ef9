"""Line-based input and output, which the GTP server and the JSON analysis server share."""

import os
import queue
import sys
import threading
from typing import BinaryIO, Self


class LineStreams:
    """A pair of streams. A background thread queues the input, so that a search can poll for a pending line."""

    max_line_bytes: int  # A longer line is truncated to one byte more than this.

    def __init__(self, input_stream: BinaryIO, output_stream: BinaryIO) -> None:
        self._output_stream = output_stream
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._queue_lines, args=(input_stream,), daemon=True).start()

    @classmethod
    def open_standard_streams(cls) -> Self:
        # On Windows, loading a library blocks while another thread reads descriptor 0, so read from a duplicate.
        input_stream = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return cls(input_stream, sys.stdout.buffer)

    def read_line(self) -> bytes:
        """Wait for the next line. The end of input is an empty value, which is returned only once."""
        return self._lines.get()

    def has_input(self) -> bool:
        """Return whether any line, even an empty one, or the end of input is pending."""
        return not self._lines.empty()

    def write(self, text: str) -> None:
        self.write_bytes(text.encode(errors="backslashreplace"))

    def write_bytes(self, data: bytes) -> None:
        self._output_stream.write(data)
        self._output_stream.flush()

    def _queue_line(self, line: bytes) -> None:
        self._lines.put(line)

    def _queue_lines(self, input_stream: BinaryIO) -> None:
        try:
            while line := input_stream.readline(self.max_line_bytes + 1):
                chunk = line
                while len(chunk) > self.max_line_bytes and not chunk.endswith(b"\n"):  # discard the rest of the line
                    chunk = input_stream.readline(self.max_line_bytes + 1)
                self._queue_line(line)
        finally:
            self._lines.put(b"")
