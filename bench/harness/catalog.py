"""What each row measures and aims at, from catalog.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from harness.results import Results, Row

SECTIONS = tomllib.loads(Path(__file__).with_name("catalog.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Entry:
    section: str
    rival: bool  # Whether a user would run the baseline instead.
    work: str = ""
    baseline: str = ""
    aim: float | None = None
    headline: bool = False  # Whether the README shows it.


def entry(row_id: str) -> Entry:
    _, name = max(
        (len(prefix), name)
        for name, section in SECTIONS.items()
        for prefix in section["prefixes"]
        if row_id.startswith(prefix)
    )
    section = SECTIONS[name]
    listed = section["rows"].get(row_id, {})
    return Entry(
        name, section.get("rival", False), **{"baseline": section.get("baseline", ""), **listed}
    )


def listed_ids() -> list[str]:
    return [row_id for section in SECTIONS.values() for row_id in section["rows"]]


def aimed_ids() -> list[str]:
    return [row_id for row_id in listed_ids() if entry(row_id).aim is not None]


def in_order(results: Results) -> list[Row]:
    """Raises ValueError if a row has no description."""
    listed = listed_ids()
    if unknown := [row_id for row_id in results.rows if row_id not in listed]:
        raise ValueError(f"catalog.toml does not describe {', '.join(unknown)}")
    return [results.rows[row_id] for row_id in listed if row_id in results.rows]


def meets_aim(row: Row) -> bool | None:
    """None for a row that has no aim, or no baseline."""
    aim = entry(row.id).aim
    return None if aim is None or row.ratio is None else row.ratio <= aim
