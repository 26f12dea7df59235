import runpy
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "docs" / "generate.py"


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(SCRIPT))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `python docs/generate.py`"
