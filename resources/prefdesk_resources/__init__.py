"""Files that ship with Prefdesk: recipes, the sample project's text, and icons."""

from pathlib import Path

FOLDER = Path(__file__).parent
