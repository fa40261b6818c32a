"""Finds the examples in the manual."""

import re
from pathlib import Path


def blocks(page: Path, language: str, heading: str = "") -> list[str]:
    """The page's code blocks in that language: all, or those from the heading up to the next."""
    found, section = [], ""
    for title, tag, code in re.findall(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        section = title or section
        if tag == language and heading in section:
            found.append(code)
    return found
