"""Limits on input, all set well above real logs, so that a wrong or hostile file is refused quickly."""

from ..errors import InputError

MAX_LINE = 8 * 2**20  # characters
MAX_COLUMNS = 4096
MAX_JSON_CELLS = 50_000_000  # records of one block times their distinct keys
MAX_JSON_DOCUMENT = 128 * 2**20  # characters; it is parsed whole, unlike JSON lines
MAX_EXPANSION = 200  # logs compress 5 to 50 times
EXPANSION_GRACE = 8 * 10**6  # bytes that any file may expand to; less than a block, so a bomb is never parsed


def check_columns(file: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{file} has more than {MAX_COLUMNS:,} columns. Export only those you need.")


def check_expansion(file: str, packed: int, unpacked: int) -> None:
    if unpacked > max(EXPANSION_GRACE, MAX_EXPANSION * packed):
        raise InputError(
            f"{file} decompresses to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it really is a log, unpack it or export it as plain text first."
        )
