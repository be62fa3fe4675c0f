"""Paths in a message, as the user would type them."""

import os
import re
from pathlib import Path


def from_folder(text: str, folder: Path) -> str:
    """Those below ``folder`` start there. One that only has the same names within it is kept."""
    if folder == folder.parent:
        return text
    return re.sub(rf"(?<![\w.:~+/-]){re.escape(f'{folder}{os.sep}')}", "", text)
