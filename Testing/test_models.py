"""Model folders: the bundled ones, damaged ones, and a stranger's."""

import hashlib
import json
import pickle
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import radpathseg
from helpers import JSON, heart, mutated
from radpathseg import RadPathSegError
from radpathseg.model.description import Description
from radpathseg.model.folder import BUNDLED, bundled_ids, open_model
from radpathseg.model.weights import load_network
from radpathseg.strict import parse, to_json
from radpathseg_training.plan import Plan


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUNDLED / "cardiac-mri", tmp_path / "model")


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def test_the_bundled_models_fit_the_extension_index():
    assert (
        sum(path.stat().st_size for path in BUNDLED.glob("*/*")) < 45e6
    )  # A clone has two copies.


@pytest.mark.parametrize("name", bundled_ids())
def test_a_bundled_model_has_a_full_card_and_coded_labels(name):
    model = open_model(name).description
    assert all(vars(model.card).values()) and f"--recipe {name}" in model.card.command
    assert all(label.terminology for label in model.labels)
    for evaluation in model.card.evaluations:
        assert {x.name for x in model.labels} <= {s.name for s in evaluation.scores if s.hd95}


def test_damaged_weights_are_refused_and_a_restored_copy_works(copy):
    path = copy / "weights.safetensors"
    whole = path.read_bytes()
    path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(RadPathSegError, match="checksum"):
        radpathseg.segment(heart()[0], copy)
    path.write_bytes(whole)
    assert radpathseg.segment(heart()[0], copy).array.any()


def test_a_newer_format_asks_for_an_update(copy):
    edit(copy, format_version=2, something_new=True)
    with pytest.raises(RadPathSegError, match=r"format 2.*Update"):
        open_model(copy)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_description_that_an_editor_saved_reads_the_same(copy, encoding):
    path = copy / "model.json"
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert open_model(copy).description == open_model("cardiac-mri").description


def test_a_pickle_in_place_of_weights_is_not_run(copy, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    content = pickle.dumps(Marker())
    (copy / "weights.safetensors").write_bytes(content)
    edit(copy, weights_sha256=hashlib.sha256(content).hexdigest())
    with pytest.raises(RadPathSegError, match="do not fit"):
        load_network(open_model(copy))
    assert not (tmp_path / "ran").exists()


def test_a_model_cannot_name_code_or_other_files(copy, tmp_path):
    (copy / "weights.safetensors").rename(tmp_path / "outside")
    (copy / "weights.safetensors").symlink_to(tmp_path / "outside")
    with pytest.raises(RadPathSegError, match="outside the model's folder"):
        open_model(copy)
    (copy / "weights.safetensors").unlink()
    edit(copy, network={"name": "os.system"}, weights="../outside")
    with pytest.raises(RadPathSegError, match=r"network.*weights"):
        open_model(copy)


@given(st.data(), st.sampled_from(bundled_ids()), JSON)
def test_any_description_is_refused_or_survives_a_round_trip(data, name, value):
    stored = mutated(data, json.loads((BUNDLED / name / "model.json").read_bytes()), value)
    with suppress(RadPathSegError):
        model = parse(Description, stored, "model.json")
        assert parse(Description, json.loads(to_json(model)), "again") == model


@pytest.mark.parametrize(("name", "kind"), [("model.json", Description), ("plan.json", Plan)])
def test_what_the_first_release_stored_is_read_whole(name, kind):
    def holds(read, stored):
        if isinstance(stored, dict):
            return all(holds(read[key], value) for key, value in stored.items())
        return read == stored

    stored = json.loads((Path(__file__).parent / "stored" / "format-1" / name).read_bytes())
    read = parse(kind, stored, name)
    assert holds(json.loads(to_json(read)), stored)
    model = getattr(read, "model", read)
    assert not model.preprocessing.remove_shading and not model.inference.scout_slices
    assert not model.inference.fast.aimed
