"""The manual's code runs, its links resolve, and it covers the public names and diagnostics."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from mcmc_oracle import replace_nuts

import mixcor_ppl as mc
from docs.run_page import CODE_BLOCK, parse_commands, run_page
from mixcor_ppl.exceptions import DIAGNOSTIC_CODES
from mixcor_ppl.mcmc import custom_models

REPOSITORY = Path(__file__).parents[1]
README = REPOSITORY / "README.md"
DOCS_DIRECTORY = REPOSITORY / "docs"
MANUAL_PAGES = sorted(DOCS_DIRECTORY.glob("*.md"))
WORKED_PAGE = DOCS_DIRECTORY / "published.md"


def read_page(page):
    return page.read_text(encoding="utf-8")


def extract_code(page, language):
    blocks = CODE_BLOCK.finditer(read_page(page))
    return "".join(block["code"] for block in blocks if block["language"] == language)


def extract_commands(page):
    return list(parse_commands(extract_code(page, "sh")))


def has_code(page):
    return bool(extract_code(page, "python") or extract_commands(page))


def extract_local_links(page):
    prose = CODE_BLOCK.sub("", read_page(page))
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose)


def extract_anchors(page):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", read_page(page)), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    repeats = {f"{slug}-{index}" for slug, count in slugs.items() for index in range(1, count)}
    return slugs.keys() | repeats


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in extract_anchors(target))


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


@parametrize_pages(
    page for page in [README, *MANUAL_PAGES] if has_code(page) and page != WORKED_PAGE
)
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # ArviZ, on the shortened runs
@pytest.mark.usefixtures("script_environment")
def test_code_runs_without_warnings(page, limit_draws, capsys):
    """The pages' calls of `sample` share one compiled model, but each custom model has its own."""
    limit_draws(chains=2, tune=20, draws=25)
    with replace_nuts([custom_models]):
        run_page(page)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.usefixtures("script_environment", "skip_nuts")
def test_worked_page_shows_the_estimates_that_its_code_prints(limit_draws):
    """The page's posteriors would compile two models, so only its first output is compared."""

    def get_first_output(text):
        return text.split("```output\n")[1].split("```")[0]

    limit_draws(chains=2, tune=20, draws=25)
    assert get_first_output(run_page(WORKED_PAGE)) == get_first_output(read_page(WORKED_PAGE))


def test_readme_command_prints_the_published_estimate():
    """This command runs in a new process, as it does for a user who has just installed it."""
    (arguments,) = extract_commands(README)
    command = [sys.executable, "-m", "mixcor_ppl", *arguments]
    process = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Warning" not in process.stderr
    assert "0.5065" in process.stdout


@parametrize_pages([*sorted(REPOSITORY.glob("*.md")), *MANUAL_PAGES])
def test_links_resolve_to_files_and_headings(page):
    assert [link for link in extract_local_links(page) if not is_valid_link(page, link)] == []


def test_api_pages_list_every_public_name():
    summary, reference = (read_page(DOCS_DIRECTORY / name) for name in ("api.md", "reference.md"))
    assert [name for name in mc.__all__ if f"`{name}" not in summary] == []
    assert set(re.findall(r"^::: mixcor_ppl\.(\w+)$", reference, re.MULTILINE)) == set(mc.__all__)


def test_site_navigation_lists_every_page():
    configuration = read_page(REPOSITORY / "zensical.toml")
    assert [page.name for page in MANUAL_PAGES if f'"{page.name}"' not in configuration] == []


def test_every_diagnostic_code_is_documented():
    text = read_page(DOCS_DIRECTORY / "warnings.md")
    assert [code for code in DIAGNOSTIC_CODES if f"`{code}`" not in text] == []
