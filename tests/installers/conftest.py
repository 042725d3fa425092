import sys
from pathlib import Path

# Where build.py itself finds its steps.
sys.path.append(str(Path(__file__).parents[2] / "packaging"))
