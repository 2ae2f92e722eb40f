"""Imports point down only."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["errors", "protos", "format", "decoding", "files", "transforms", "cli"]


def imports(folder):
    sources = [path.read_text() for path in (ROOT / folder).rglob("*.py")]
    assert sources
    return set(re.findall(r"^\s*(?:from|import) ([\w.]+)", "\n".join(sources), re.MULTILINE))


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_layer_imports_none_above_it(layer):
    banned = [f"beam_tfrecord.{above}" for above in LAYERS[LAYERS.index(layer) + 1 :]]
    banned += ["tensorflow", *["apache_beam"] * (LAYERS.index(layer) < LAYERS.index("files"))]
    assert not [name for name in imports(f"beam_tfrecord/{layer}") if name.startswith((*banned,))]


def test_example_pipelines_use_only_the_public_api():
    ours = {name for name in imports("pipelines") if name.startswith("beam_tfrecord")}
    assert ours == {"beam_tfrecord", "beam_tfrecord.protos"}
