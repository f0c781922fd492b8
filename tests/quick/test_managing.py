"""Create, copy, delete, show and presets, and the models that can be imported."""

import json
import shutil

import pytest

from ollaya.sources import modelfile
from ollaya.util.errors import InvalidInput, UnsupportedModel
from tests.support.stores import QUESTIONS, TICKET, import_folder, store_at

CHANGES = {
    "questions": QUESTIONS,
    "calibration": {"temperature": [1, 1, 4]},
    "parameters": {"precision": "fp32"},
    "license": ["One.", "Two."],
    "description": "Mine",
}


def test_create_show_and_recreate(tiny_server, tmp_path):
    lines = tiny_server.post("/api/create", {"model": "mine", "from": "NLI", **CHANGES}).lines
    assert [line["status"].partition(" layer")[0] for line in lines] == [
        *["using existing"] * 4,
        *["creating new"] * 4,
        "writing manifest",
        "success",
    ]
    shown = tiny_server.post("/api/show", {"model": "mine"}).json
    assert (
        " ".join(shown)
        == "license modelfile parameters questions router details model_info capabilities "
        "modified_at digest"
    )
    assert shown["license"] == "One.\n\nTwo."
    assert shown["parameters"] == "precision fp32"
    assert shown["questions"] == QUESTIONS
    assert shown["details"] == {
        "parent_model": "nli:latest",
        "format": "onnx",
        "family": "nli",
        "families": ["nli"],
        "parameter_size": "501K",
        "quantization_level": "F32",
    }
    assert tiny_server.get("/api/tags").json["models"][0]["digest"] == shown["digest"]
    assert {
        "name": "mine:latest",
        "description": "Mine",
        "release_date": shown["modified_at"][:10],
    } in tiny_server.get("/v1/models").json["models"]

    own, base = (
        tiny_server.decide("mine", TICKET)["answers"],
        tiny_server.decide("nli", TICKET, QUESTIONS)["answers"],
    )
    assert list(own) == list(QUESTIONS)
    assert abs(own["refund"]["noul"] - 0.5) < abs(base["refund"]["noul"] - 0.5) / 2
    assert list(tiny_server.decide("mine", TICKET, {"other": {"type": "noul"}})["answers"]) == [
        "other"
    ]

    (tmp_path / "Modelfile").write_text(tiny_server.cli("show", "mine", "--modelfile").stdout)
    tiny_server.cli("create", "again", cwd=tmp_path)
    assert tiny_server.post("/api/show", {"model": "again"}).json["digest"] == shown["digest"]


@pytest.mark.parametrize(
    ("changes", "issue"),
    [
        ({"from": None}, (("from",), "missing")),
        ({"from": "./folder"}, (("from",), "model_name")),
        ({"model": f"m@sha256:{'a' * 64}"}, (("model",), "model_name")),
        ({"parameters": {"heat": 1}}, (("parameters", "heat"), "parameter")),
        ({"parameters": {"precision": "int4"}}, (("parameters", "precision"), "parameter")),
        (
            {"calibration": {"temperature": ["1"]}},
            (("calibration", "temperature", 0), "float_type"),
        ),
        (
            {"calibration": {"temperature_by_options": {"noul:7": 1}}},
            (("calibration", "temperature_by_options", "noul:7"), "calibration"),
        ),
        ({"from": "laya", "calibration": {}}, (("calibration",), "calibration")),
        ({"from": "laya", "parameters": {"precision": "fp32"}}, (("parameters",), "parameter")),
    ],
)
def test_invalid_creates(tiny_server, changes, issue):
    assert tiny_server.post("/api/create", {"model": "never", "from": "nli"} | changes).issues == [
        issue
    ]


def test_a_router_is_shown_as_itself_and_keeps_its_targets_under_any_name(tiny_server):
    shown = tiny_server.post("/api/show", {"model": "laya"}).json
    assert shown["router"]["default"] == "english"
    assert shown["details"]["format"] == "router"
    assert shown["details"]["quantization_level"] == ""
    assert shown["capabilities"] == ["choice", "score", "noul"]
    assert tiny_server.post("/api/show", {"model": "laya:en"}).json["capabilities"][-1] == "act"
    tiny_server.post("/api/create", {"model": "acme/made", "from": "laya", "questions": QUESTIONS})
    tiny_server.post("/api/copy", {"source": "acme/made", "destination": "other/copied"})
    assert {
        tiny_server.decide(name, TICKET)["model"] for name in ("acme/made", "other/copied")
    } == {"laya:en"}


def test_copy_and_delete(store, start_server):
    server, blobs = start_server(), set(store.blobs.iterdir())
    assert server.post("/api/copy", {"source": "modern", "destination": "twin"})[::2] == (200, b"")
    assert server.post("/api/copy", {"source": "none", "destination": "twin"}).error == (
        404,
        "MODEL_NOT_FOUND",
    )
    for name in "modern", "twin":
        server.decide(name, TICKET, QUESTIONS)
    assert len(server.runners) == 1
    assert server.delete("modern")[::2] == (200, b"")
    assert set(store.blobs.iterdir()) == blobs
    assert (
        server.post(
            "/api/decide", {"model": "laya", "state": "Где заказ", "questions": QUESTIONS}
        ).json["error"]
        == 'model "modern:latest" not found, try pulling it first (routed from "laya:latest")'
    )
    server.delete("laya")
    assert server.names() == [
        "dino:latest",
        "duo:latest",
        "encoder:latest",
        "flan:latest",
        "laya:en",
        "nli:latest",
        "smol:latest",
        "twin:latest",
    ]
    for name in server.names():
        server.delete(name)
    assert server.delete("twin").error == (404, "MODEL_NOT_FOUND")
    assert (
        server.runners
        == [
            *store.blobs.iterdir(),
            *(store.root / "cache").iterdir(),
            *store.root.glob("manifests/*"),
        ]
        == []
    )


def test_presets(store, start_server):
    server, mine = start_server(), {"name": "mine"}
    assert server.post("/api/presets/create", mine | {"questions": QUESTIONS})[::2] == (200, b"")
    assert json.loads((store.root / "presets/mine.json").read_text()) == {"questions": QUESTIONS}
    for ignored in "broken", "triage":
        (store.root / f"presets/{ignored}.json").write_text("{")
    listed = server.get("/api/presets").json["presets"]
    assert [preset["name"] for preset in listed] == [
        "triage",
        "email",
        "guard",
        "moderation",
        "router",
        "agent",
        "mine",
    ]
    assert list(listed[0]) == ["name", "builtin", "description", "questions"]
    assert list(listed[-1]) == ["name", "builtin", "questions", "modified_at"]
    assert server.post("/api/presets/show", mine).json["questions"] == QUESTIONS
    assert list(server.decide("nli", TICKET, preset="mine")["answers"]) == listed[-1]["questions"]
    assert server.post("/api/presets/show", {"name": "broken"}).error == (500, "STORAGE_ERROR")
    for name in "triage", "Mine", "../x":
        assert server.post(
            "/api/presets/create", {"name": name, "questions": QUESTIONS}
        ).issues == [(("name",), "value_error")]
    statuses = [
        server.request("DELETE", "/api/presets/delete", {"name": name}).status
        for name in ("triage", "mine", "mine")
    ]
    assert statuses == [403, 200, 404]


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("FROM ", "\n  from\t"),
    ],
)
def test_modelfiles(saved, tmp_path):
    (tmp_path / "my questions.json").write_text(saved(json.dumps(QUESTIONS, indent=1)))
    text = (
        '# mine\nFROM old\nFROM nli\nQUESTIONS my questions.json\nCALIBRATION {"temperature": '
        '[2]}\nLICENSE """\nA # b\n\nFROM c\n"""\nPARAMETER precision INT8\n'
    )
    (tmp_path / "Modelfile").write_text(saved(text))
    parsed = modelfile.read(tmp_path / "Modelfile")
    assert parsed.changes.pop("license").startswith("A # b\n\n")
    assert parsed == (
        "nli",
        None,
        {
            "questions": QUESTIONS,
            "calibration": {"temperature": [2]},
            "parameters": {"precision": "int8"},
        },
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DESCRIPTION x", "no FROM"),
        ("FROM a\nSYSTEM x", "line 2.*unknown directive SYSTEM"),
        ("FROM", "line 1.*no value"),
        ('FROM a\nLICENSE """x', "line 2.*never closed"),
        ("FROM a\nLICENSE MIT", "for text, write"),
        ("FROM a\nQUESTIONS {x", "line 2.*not valid JSON"),
        ("FROM a\nPARAMETER top_k 1", "precision is fp32, fp16 or int8"),
        ("FROM ./gone", "does not exist"),
        ("FROM a\nPROJECTOR b", "needs FROM to name a GGUF"),
    ],
)
def test_bad_modelfiles(text, message, tmp_path):
    (tmp_path / "Modelfile").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        modelfile.read(tmp_path / "Modelfile")


def changing_config(**changes):
    def change(folder):
        (folder / "config.json").write_text(
            json.dumps(json.loads((folder / "config.json").read_text()) | changes)
        )

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (changing_config(architectures=["LlamaForCausalLM"]), "LlamaForCausalLM; Ollaya runs Laya"),
        (changing_config(id2label={"0": "sad", "1": "glad"}), "2 labels and 3 outputs"),
        (changing_config(conv_kernel_size=3), "conv_kernel_size"),
        (changing_config(num_hidden_layers=9), "no tensor"),
        (
            lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"),
            "never loads a pickle",
        ),
        (
            lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"),
            "not a safetensors file",
        ),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
    ],
)
def test_checkpoints_that_cannot_be_imported(spoil, message, tiny_root, tmp_path):
    folder, store = (
        shutil.copytree(tiny_root / "checkpoints/nli", tmp_path / "folder"),
        store_at(tmp_path / "models"),
    )
    spoil(folder)
    with pytest.raises(UnsupportedModel, match=message):
        import_folder(store, "m", folder)
    assert not store.names()
