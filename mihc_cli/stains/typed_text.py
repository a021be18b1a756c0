"""A panel's text as people type and save it, made into what `Panel` validates. Faults raise ValueError."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from mihc_cli.files import decoded

LARGEST_TEXT = 100_000  # bytes; twelve stains take 2,000
PLAIN = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e\u201f«»", '"')
    | dict.fromkeys("\u2018\u2019\u201a", "'")
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\ufeff", "")
)
COLOUR_KEYS = ("rgb", "color", "colour", "hex")
KEYS = dict.fromkeys(COLOUR_KEYS, "rgb") | {"stain": "stains", "class": "classes"}
PATTERNS = {"membranous": "membrane", "cytoplasmic": "cytoplasm", "nucleus": "nuclear", "granules": "granular"}
HEX = re.compile(r"(?:#|0x)?([0-9a-f]{6})(?:ff)?|#([0-9a-f]{3})")
NUMBERS = re.compile(r"(?:rgb *)?(?:[(\[] *)?(\d{1,3})[,; ]+(\d{1,3})[,; ]+(\d{1,3})(?: *[)\]])?")
BARE_COLOUR = re.compile(
    rf"\b((?:{'|'.join(COLOUR_KEYS)}|background)[ \t]*=[ \t]*)({NUMBERS.pattern}|{HEX.pattern})(?=[ \t]*(?:[,}}#]|$))",
    re.IGNORECASE | re.MULTILINE,
)
SETTING = re.compile(r"^[ \t]*(\w+)[ \t]*[=:][ \t]*([^\s\[{#].*)$", re.MULTILINE)
STAIN_HEADING = re.compile(r"^[ \t]*\[{1,2} *stains? *\]{1,2}", re.IGNORECASE | re.MULTILINE)


def read_typed(path: Path) -> str:
    """Return the text of a small file from any editor."""
    with path.open("rb") as file:
        content = file.read(LARGEST_TEXT + 1)
    if len(content) > LARGEST_TEXT:
        raise ValueError(f"it is larger than {LARGEST_TEXT // 1000} kB")
    if content.startswith((b"{\\rtf", b"PK\x03\x04")):
        raise ValueError("it was saved by a word processor; save it as plain text")
    return re.sub(r"\r\n?", "\n", decoded(content))


def typed_colour(value: Any) -> Any:
    """Read `#763E97`, `763e97`, `#73e`, `118, 62, 151` or `rgb(118 62 151)`. Leave a list for the caller to judge."""
    if isinstance(value, list | tuple):
        if all(isinstance(part, float | int) and part <= 1 for part in value) and any(part % 1 for part in value):
            raise ValueError("colours run from 0 to 255; for a stain vector, use mihc panel pick --vectors")
        return value
    text = " ".join(str(value).lower().split())
    if numbers := NUMBERS.fullmatch(text):
        return tuple(map(int, numbers.groups()))
    if isinstance(value, str) and (digits := HEX.fullmatch(text.replace(" ", ""))):
        return tuple(bytes.fromhex(digits[1] or "".join(2 * digit for digit in digits[2])))
    raise ValueError(f'{text[:30]} is not a colour; write [118, 62, 151] or "#763E97"')


def mended_toml(text: str) -> dict[str, Any]:
    """Parse TOML that has smart quotes, values with no quotes, or keys and patterns in other spellings."""
    text = BARE_COLOUR.sub(r'\1"\2"', text.translate(PLAIN))
    return _tidied(tomllib.loads(SETTING.sub(_quoted, STAIN_HEADING.sub("[[stains]]", text))))


def _quoted(setting: re.Match[str]) -> str:
    key, value = setting.groups()
    try:
        tomllib.loads(f"{key} = {value}")
    except tomllib.TOMLDecodeError:
        if value[0] not in "\"'":
            return tomli_w.dumps({key: value.partition(" #")[0].strip()}).strip()
    return f"{key} = {value}"


def _tidied(table: Any) -> Any:
    if isinstance(table, list):
        return [_tidied(each) for each in table]
    if not isinstance(table, dict):
        return table
    tidy: dict[str, Any] = {}
    for typed, value in table.items():
        key = KEYS.get(typed.lower(), typed.lower())
        if key in tidy:
            raise ValueError(f"{key} is given twice, once as {typed}")
        tidy[key] = _tidied(_setting(key, value))
    return tidy


def _setting(key: str, value: Any) -> Any:
    match key, value:
        case "name", int():
            return str(value)
        case "pattern", str():
            return PATTERNS.get(value.strip().lower(), value.strip().lower())
        case "classes", str():
            return value.split(",")
        case "cell_diameter_um", str():
            return re.sub(r"\s*[u\u00b5\u03bc]m\s*$", "", value).replace(",", ".")
    return value
