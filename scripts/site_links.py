"""The last pass over the built pages: names link to their reference, and figures to themselves."""

import os
import re
from pathlib import Path

from bs4 import BeautifulSoup


def add_links(site: Path) -> None:
    targets = {}
    for file in sorted(site.glob("reference/*.html")):
        for entry in BeautifulSoup(file.read_bytes(), "html.parser").select("dt.sig[id]"):
            if entry["id"].count(".") == 2:  # and not a class's member
                targets.setdefault(entry["id"].rpartition(".")[2], (file, entry["id"]))
    for file in site.rglob("*.html"):
        if not file.relative_to(site).parts[0].startswith("_"):
            page = BeautifulSoup(file.read_bytes(), "html.parser")
            _mark_code_in_docstrings(page)
            _link_names(page, file, targets)
            for image in page.select("article img"):
                if not image.find_parent("a"):
                    image.wrap(page.new_tag("a", href=image["src"], title="Open at full size"))
            file.write_text(str(page), "utf-8")


def _mark_code_in_docstrings(page: BeautifulSoup) -> None:
    for text in [text for block in page.select("dd pre, .docstring pre") for text in block.strings]:
        parts = re.split(r"`([^`]+)`", text)
        for index in range(1, len(parts), 2):
            parts[index] = page.new_tag("code", string=parts[index])
        text.replace_with(*parts)


def _link_names(page: BeautifulSoup, file: Path, targets: dict) -> None:
    """A name in code counts only if the page imports it from us, and doesn't define its own."""
    code = "\n".join(block.text for block in page.select("article pre"))
    imports = " ".join(re.findall(r"from grpo_edu[\w.]* import (\([^)]*\)|.*)", code))
    own = set(re.findall(r"^def (\w+)", code, re.MULTILINE))
    imported = set(re.findall(r"\w+", imports))
    for element in page.select("article code, article pre span.n"):
        name, before = element.text.partition("(")[0], element.find_previous_sibling()
        if element.name == "span":
            is_ours = name in imported and not (before and before.text == ".")
        else:  # in prose, a plain word such as `reward` is more often something else
            is_ours = name in imported or "_" in name or name == "train" or name[:1].isupper()
        if is_ours and name in targets and name not in own and not element.find_parent("a"):
            target, anchor = targets[name]
            address = Path(os.path.relpath(target, file.parent)).as_posix()
            element.wrap(page.new_tag("a", href=f"{address}#{anchor}", attrs={"class": "api"}))
