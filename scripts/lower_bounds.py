"""Print pip constraints that hold every dependency at the oldest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
    for name, version in re.findall(r"([\w-]+)(?:\[\S*\])?>=([\d.]+)", " ".join(requirements)):
        print(f"{name}=={version}")
