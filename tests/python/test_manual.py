"""The manual lists the functions in the front end's table. Run this file to bring it up to date."""

import re
from pathlib import Path

from tilestitch._front import composites, table

MANUAL = Path(__file__).parents[2] / "docs" / "language.md"
GENERATED = re.compile(r"(?<=test_manual\.py\. -->\n).*?(?=<!-- End)", re.DOTALL)


def function_table():
    groups = {}
    for entry in (
        *table.FUNCTIONS.values(),
        *table.METHODS.values(),
        *composites.OF_SCIPY.values(),
    ):
        groups.setdefault(entry.group, set()).add(entry.name)
    del groups[""]
    groups["Attributes"] = {f".{name}" for name in (*table.ATTRIBUTES, "flat")}
    groups["Creation"] |= {"np.c_", "np.mgrid", "np.ogrid", "np.r_"}
    rows = ["| Group | Supported |", "|---|---|"]
    for title, names in sorted(groups.items()):
        listed = sorted(names, key=lambda name: (name.startswith("."), name))
        rows.append(f"| {title} | {', '.join(f'`{name}`' for name in listed)} |")
    return "\n" + "\n".join(rows) + "\n\n"


def test_the_list_of_functions_is_current():
    assert GENERATED.search(MANUAL.read_text())[0] == function_table(), f"run {__file__}"


if __name__ == "__main__":
    MANUAL.write_text(GENERATED.sub(function_table(), MANUAL.read_text()))
