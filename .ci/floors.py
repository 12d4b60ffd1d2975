"""Print the lowest version that pyproject.toml allows of each library, as constraints for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
# torch is left out: its older releases come only as CUDA builds of several gigabytes.
for requirement in [*project["dependencies"], *extras["data"], *extras["vision"], *extras["ray"]]:
    if floor := re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
