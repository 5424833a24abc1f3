"""The Markdown pages: their links lead somewhere, and the options that they mention exist."""

import functools
import re

from harness import BUILD, ROOT, run

FOLDERS = [path for path in ROOT.iterdir() if path.is_dir() and not path.name.startswith((".", "build"))]
PAGES = sorted([*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in folder.rglob("*.md"))])
MANUAL = [page for page in PAGES if page.is_relative_to(ROOT / "docs") or page == ROOT / "README.md"]
CODE_BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.S | re.M)
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")

SCRIPTS = [
    "conf/slurm.sh",
    "tests/run.sh",
    "tools/demo.sh",
    "tools/setup.sh",
    "tools/spark/pontis_spark/options.py",
]
OF_OTHER_TOOLS = {"--bind-to", "--build-arg", "--files", "--num-executors"}


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@functools.cache
def options_of(program):
    """Those that begin a line of its help."""
    return set(re.findall(r"^  (--\w+)", run(program, "--help").stdout, re.M))


def commands(page):
    """Each program that the page's code calls, with the text of its arguments."""
    code = CODE_BLOCK.findall(page.read_text()) + re.findall(r"`([^`]*)`", prose(page))
    programs = "|".join(path.name for path in (BUILD / "bin").iterdir())
    call = re.compile(rf"\b({programs}) ([^|#\n]*)")
    for program, arguments in call.findall("\n".join(code).replace("\\\n", " ")):
        own, _, after_dashes = arguments.partition(" -- ")
        yield program, own
        if program == "graph_cluster":
            yield "graph_predictor" if "--predictors" in own else "graph_trainer", after_dashes


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(index.parent.rglob("*.md")) - {path for path, _ in links(index)} == {index}


def test_each_command_has_only_options_of_its_program():
    used = {
        (page.name, program, option)
        for page in MANUAL
        if page.name != "options.md"  # it is the programs' own help
        for program, arguments in commands(page)
        for option in OPTION.findall(arguments)
    }
    assert ("training.md", "graph_trainer", "--fanouts") in used
    assert not [
        (page, program, option) for page, program, option in used if option not in options_of(program)
    ]


def test_every_option_that_the_text_mentions_exists():
    known = OF_OTHER_TOOLS.union(
        *(options_of(path.name) for path in (BUILD / "bin").iterdir()),
        *(OPTION.findall((ROOT / script).read_text()) for script in SCRIPTS),
    )
    unknown = []
    for page in MANUAL:
        text = prose(page)
        mentioned = set(OPTION.findall(" ".join(re.findall(r"`(--[^`]*)`", text))))
        if page.name == "euler.md":  # its tables have Euler's own flags on the left
            mentioned -= set(OPTION.findall(" ".join(re.findall(r"^\|[^|]*", text, re.M))))
        unknown += [(page.name, option) for option in mentioned - known]
    assert not unknown
