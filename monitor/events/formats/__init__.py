"""The file formats behind `monitor.events.files`, each read as frames with numbered rows."""

from pathlib import Path

from monitor.errors import InputError
from monitor.events.formats.delimited import Delimited, Sheet
from monitor.events.formats.frames import frame_part, parquet_part
from monitor.events.formats.part import ROW, Part, Stream, joined, readable
from monitor.events.formats.records import Records

__all__ = ["ROW", "SUFFIXES", "Part", "frame_part", "joined", "part_of"]

#: What counts as data in a folder.
SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx")


def part_of(path: Path) -> Part:
    """The content tells the format, since pipes and downloads often have no suffix."""
    stream = Stream.of(path)
    with readable(stream.name), stream.open() as file:
        head = file.read(4096)
    if head.startswith(b"PAR1"):
        return parquet_part(stream)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Sheet(stream)
    if b"\0" in head:
        raise InputError(f"{path} has NUL bytes, so it is not UTF-8 text; save it as CSV in UTF-8")
    text = b"".join(head.split())
    named = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    if named or text.startswith((b"{", b"[{", b"[]", b"[[")):
        return Records(stream, array=text.startswith(b"["))
    return Delimited(stream)
