"""The README's kernel, commands and Python do what it says, and the docs' links lead somewhere."""

import re
import shlex
from pathlib import Path

from phobos_tools import cli, opt

ROOT = Path(__file__).parents[1]
COMMANDS = {"phobos": cli.main, "phobos-opt": opt.main}


def test_the_readme_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.S):
        if language == "phobos":
            Path("gemm.ph").write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for command, *arguments in (shlex.split(line) for line in text.splitlines()):
                assert command in ("make", "pip") or COMMANDS[command](arguments) == 0
    assert {"gemm.ptx", "gemm.html", "stages"} <= {path.name for path in tmp_path.iterdir()}


def test_relative_links_lead_to_files():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")]
    prose = {
        page: re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S) for page in pages
    }
    broken = [
        f"{page.name}: {target}"
        for page, text in prose.items()
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
        if not (page.parent / target).exists()
    ]
    assert broken == []
