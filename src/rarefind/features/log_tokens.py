"""A single-pass compiled tokeniser that splits log messages into words, numbers and variables."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarefind.features.log_settings import SETTINGS
from rarefind.utils.arrays import Floats, Hashes, Ints, Mask, jit_compile

ByteArray = NDArray[np.uint8]

WORD, NUMBER, VARIABLE = range(3)
TRUNCATION_LENGTH = 1_500
"""Characters kept at each end of a long entry. A traceback has its cause at the end."""

_LETTER, _DIGIT, _JOINER, _UNSPACED_SCRIPT, _MULTIBYTE_PUNCTUATION, _OTHER = range(6)
_BYTE_CLASSES = np.full(256, _OTHER, np.uint8)
_BYTE_CLASSES[[*range(65, 91), *range(97, 123), ord("_"), *range(128, 256)]] = _LETTER
_BYTE_CLASSES[48:58], _BYTE_CLASSES[list(b"./-@\\+")] = _DIGIT, _JOINER
_BYTE_CLASSES[0xE3:0xEA], _BYTE_CLASSES[[0xC2, 0xE2, 0xEF]] = (
    _UNSPACED_SCRIPT,
    _MULTIBYTE_PUNCTUATION,
)  # Chinese and Japanese; punctuation
_IS_HEX_DIGIT = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_DATE_WORDS = "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun"
_DATE_WORDS += " january february march april june july august september october november december"
_DATE_WORDS += " monday tuesday wednesday thursday friday saturday sunday am pm"

_ID_KEY_SUFFIXES = np.frombuffer(b"id port ", np.uint8)
_CODE_KEY_SUFFIXES = np.frombuffer(
    b"status code errno http/1.0 http/1.1 http/2 http/2.0 ", np.uint8
)
"""Suffixes of the words after which a number is an id or a code, and not a quantity."""


class LogTokens(NamedTuple):
    """Parallel arrays of tokens. `start` and `stop` are byte offsets in the entry at index `entry`.

    `hash` is case-insensitive. A `NUMBER` is a quantity or a code, and has a `value`. A `VARIABLE`
    is a time, an address or an id. A word has a lower `weight` if it is probably a name: a path, a
    dotted name, a value after an equals sign, or text in brackets. A status code is a word with a
    high `weight`.
    """

    entry: Ints
    start: Ints
    stop: Ints
    kind: ByteArray
    hash: Hashes
    value: Floats
    weight: Floats

    def filter_tokens(self, mask: Mask) -> LogTokens:
        return LogTokens._make(array[mask] for array in self)


def tokenize_messages(texts: pl.Series) -> LogTokens:
    """Return the tokens of all `texts`, in order.

    >>> texts = pl.Series(["Jul 2 04:15:43 GET /a from 10.0.0.1 took 1,200ms"])
    >>> tokenize_messages(texts).kind.tolist()
    [2, 2, 2, 0, 0, 0, 2, 0, 1]
    """
    texts = truncate_messages(texts)
    data = np.frombuffer(bytearray("\n".join([*texts, "\n\n\n\n"]).encode()), np.uint8)
    ends = np.cumsum(texts.str.len_bytes().to_numpy().astype(np.int64) + 1)
    return LogTokens(
        *_scan_tokens(
            data,
            ends,
            _DATE_WORD_HASHES,
            assigned_value_weight=SETTINGS.assigned_value_weight,
            dotted_name_weight=SETTINGS.dotted_name_weight,
            path_weight=SETTINGS.path_weight,
            bracketed_weight=SETTINGS.bracketed_weight,
            status_code_weight=SETTINGS.status_code_weight,
        )
    )


def truncate_messages(texts: pl.Series) -> pl.Series:
    texts = texts.fill_null("")
    if not (is_long := texts.str.len_bytes() > 2 * TRUNCATION_LENGTH + 1).any():
        return texts
    is_long = texts.str.len_chars() > 2 * TRUNCATION_LENGTH + 1
    return (texts.str.head(TRUNCATION_LENGTH) + "\n" + texts.str.tail(TRUNCATION_LENGTH)).zip_with(
        is_long, texts
    )


def hash_word(word: str) -> int:
    """Return the FNV-1a hash of `word`, as in `LogTokens.hash`."""
    digest = int(_FNV_OFFSET)
    for byte in word.encode():
        digest = (digest ^ (byte | 32)) * int(_FNV_PRIME) % 2**64
    return digest


_DATE_WORD_HASHES = np.sort(np.array(list(map(hash_word, _DATE_WORDS.split())), np.uint64))


@jit_compile
def _scan_tokens(
    data: ByteArray,
    ends: Ints,
    date_word_hashes: Hashes,
    assigned_value_weight: float,
    dotted_name_weight: float,
    path_weight: float,
    bracketed_weight: float,
    status_code_weight: float,
) -> tuple[Ints, Ints, Ints, ByteArray, Hashes, Floats, Floats]:
    capacity = len(data) // 2 + 1  # Unwritten pages use no memory.
    entry, start = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    stop, kind = np.empty(capacity, np.int32), np.empty(capacity, np.uint8)
    hashes, values = np.empty(capacity, np.uint64), np.empty(capacity, np.float32)
    weights, n, offset = np.empty(capacity, np.float32), 0, 0
    for row in range(len(ends)):
        entry_start, bracket_depth, follows_id_key, follows_code_key = offset, 0, False, False
        while offset < ends[row]:
            byte_class = _BYTE_CLASSES[data[offset]]
            if byte_class in (_MULTIBYTE_PUNCTUATION, _OTHER) or (
                byte_class == _JOINER and not _is_path_start(data, offset)
            ):
                bracket_depth = max(
                    bracket_depth + (data[offset] == ord("[")) - (data[offset] == ord("]")), 0
                )
                offset += (
                    1 if byte_class != _MULTIBYTE_PUNCTUATION else 2 if data[offset] == 0xC2 else 3
                )
                continue
            end = offset + 3 if _is_unspaced_script(data, offset) else _find_token_end(data, offset)
            digest, n_digits, n_hex_digits, weight = (
                _FNV_OFFSET,
                0,
                0,
                assigned_value_weight if data[offset - 1] == ord("=") else 1.0,
            )
            for i in range(offset, end):
                digest = (digest ^ np.uint64(data[i] | 32)) * _FNV_PRIME
                n_digits += _BYTE_CLASSES[data[i]] == _DIGIT
                n_hex_digits += _IS_HEX_DIGIT[data[i]] or data[i] == ord(":")
                if _BYTE_CLASSES[data[i]] == _JOINER and data[i] != ord("-"):
                    weight = min(weight, dotted_name_weight if data[i] == ord(".") else path_weight)
            value = _parse_number(data, offset, end) if n_digits else np.nan
            in_brackets = data[offset - 1] == ord("[") and data[end] == ord("]")
            is_date_word = (
                not n_digits
                and date_word_hashes[np.searchsorted(date_word_hashes[:-1], digest)] == digest
            )
            weights[n] = min(weight, bracketed_weight) if bracket_depth else weight
            if follows_code_key and n_digits == end - offset <= 3:
                kind[n], weights[n] = WORD, status_code_weight
            elif value == value and not (follows_id_key or in_brackets):
                kind[n] = NUMBER
            else:
                kind[n] = (
                    VARIABLE
                    if n_digits or is_date_word or n_hex_digits == end - offset >= 8
                    else WORD
                )
            follows_id_key, follows_code_key = (
                is_date_word or _has_suffix(data, offset, end, _ID_KEY_SUFFIXES),
                _has_suffix(data, offset, end, _CODE_KEY_SUFFIXES),
            )
            entry[n], start[n], stop[n] = row, offset - entry_start, end - entry_start
            hashes[n], values[n], n, offset = digest, value, n + 1, end
    return entry[:n], start[:n], stop[:n], kind[:n], hashes[:n], values[:n], weights[:n]


@jit_compile
def _is_unspaced_script(data: ByteArray, offset: int) -> bool:
    """Whether the character at `offset` is of a script without spaces, such as Thai or Lao."""
    return bool(
        _BYTE_CLASSES[data[offset]] == _UNSPACED_SCRIPT
        or (data[offset] == 0xE0 and 0xB8 <= data[offset + 1] <= 0xBB)
    )


@jit_compile
def _is_path_start(data: ByteArray, offset: int) -> bool:
    return bool(data[offset] == ord("/") and _BYTE_CLASSES[data[offset + 1]] <= _DIGIT)


@jit_compile
def _find_token_end(data: ByteArray, offset: int) -> int:
    """Return the end offset of the token at `offset`: a whole name, path, time or address."""
    start, offset = offset, offset + 1
    while True:
        byte_class, next_class = _BYTE_CLASSES[data[offset]], _BYTE_CLASSES[data[offset + 1]]
        if byte_class <= _DIGIT:
            continues = not _is_unspaced_script(data, offset)
        elif data[offset] == ord(":") or data[offset] == ord(","):
            continues = _BYTE_CLASSES[data[offset - 1]] == next_class == _DIGIT
            continues |= (
                data[offset] == ord(":")
                and _is_hex_group(data, offset, -1)
                and _is_hex_group(data, offset, 1)
            )
        else:
            continues = byte_class == _JOINER and (next_class <= _DIGIT or data[start] == ord("/"))
        if not continues:
            return offset
        offset += 1


@jit_compile
def _is_hex_group(data: ByteArray, offset: int, step: int) -> bool:
    """Whether a word of 1 to 4 hexadecimal digits adjoins `offset` in the direction `step`."""
    n = 1
    while n <= 4 and _IS_HEX_DIGIT[data[offset + n * step]]:
        n += 1
    return bool(n > 1 and _BYTE_CLASSES[data[offset + n * step]] > _DIGIT)


@jit_compile
def _parse_number(data: ByteArray, offset: int, end: int) -> float:
    """Parse a number such as 12, 0.5, 30,000 or 20ms. Return NaN for any other token."""
    value, scale, start = 0.0, 0.0, offset
    while offset < end:
        if _BYTE_CLASSES[data[offset]] == _DIGIT:
            value, scale = 10 * value + data[offset] - 48, 10 * scale
        elif data[offset] == ord(".") and not scale:
            scale = 1.0
        elif not (
            data[offset] == ord(",")
            and end - offset >= 4
            and _BYTE_CLASSES[data[offset + 4]] != _DIGIT
        ):
            break
        offset += 1
    is_valid = start < offset and end - offset <= 3 and value < 1e9 * max(scale, 1)
    for i in range(offset, end):
        is_valid &= _BYTE_CLASSES[data[i]] == _LETTER
    if not is_valid or (
        end > offset and _IS_HEX_DIGIT[data[end - 1]] and data[end - 1] != ord("B")
    ):
        return np.nan
    return value / max(scale, 1)


@jit_compile
def _has_suffix(data: ByteArray, start: int, end: int, suffixes: ByteArray) -> bool:
    """Whether `data[start:end]` ends in one of the space-terminated `suffixes`."""
    suffix_start = 0
    for suffix_stop in range(len(suffixes)):
        if suffixes[suffix_stop] == ord(" "):
            n_remaining = suffix_stop - suffix_start
            while n_remaining > 0 and suffix_stop - suffix_start <= end - start:
                if (
                    data[end - (suffix_stop - suffix_start) + n_remaining - 1] | 32
                    != suffixes[suffix_start + n_remaining - 1]
                ):
                    break
                n_remaining -= 1
            if not n_remaining:
                return True
            suffix_start = suffix_stop + 1
    return False
