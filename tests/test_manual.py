"""The manual's snippets run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import read_records
from tests.support import CASES, OFFLINE, TEN

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


class OfflinePipeline(beam.Pipeline):
    def __init__(self):
        super().__init__(options=PipelineOptions(OFFLINE))


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_snippets_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(beam, "Pipeline", OfflinePipeline)
    names = {"__name__": "__main__"}
    for snippet in snippets(page):
        exec(compile(snippet, page.name, "exec"), names)


def test_the_template_snippet_copies_records(tmp_path):
    program = snippets(ROOT / "docs" / "runners.md")[0] + "import sys; run(sys.argv[1:])"
    paths = f"--source_files={CASES}/ten.zlib", f"--target_prefix={tmp_path}/out"
    subprocess.run([sys.executable, "-c", program, *paths, *OFFLINE], check=True)
    assert list(read_records(tmp_path)) == TEN


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
