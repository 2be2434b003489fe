"""Packs our code for a stock Python image, since we publish no image of our own."""

import io
import zipfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path


def build(main: str, modules: Iterable[str]) -> bytes:
    """A zipapp that calls `main()` of that module. The same sources always give the same bytes."""
    sources = {"__main__.py": f"from {main} import main\nmain()\n"}
    for name in modules:
        spec = find_spec(name)
        assert spec
        assert spec.origin
        origin, place = Path(spec.origin), name.replace(".", "/")
        for parent in Path(place).parents[:-1]:
            sources.setdefault(f"{parent}/__init__.py", "")
        if spec.submodule_search_locations:
            sources |= {f"{place}/{file.name}": file.read_text("utf-8") for file in origin.parent.glob("*.py")}
        else:
            sources[f"{place}.py"] = origin.read_text("utf-8")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted(sources):
            archive.writestr(zipfile.ZipInfo(path), sources[path])
    return packed.getvalue()
