"""`smolvlm:256m`'s accuracy, and its temperatures."""

import pytest

from ollaya.evaluation import metrics, temperatures
from ollaya.sources import library
from tests.support import clothes, real
from tests.support.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = real.library_store("smolvlm:256m", "smolvlm:256m-int8")
    with Server(tmp_path_factory.mktemp("home"), models=store.root) as running:
        yield running


def test_the_temperatures_are_fitted_on_other_clothes(server):
    found = clothes.outcomes(server, "smolvlm:256m-int8", "train", clothes.OTHERS, 12)
    choice, noul = (temperatures.fit(found[kind]) for kind in ("choice", "noul"))
    print("\n", choice, noul, *(metrics.accuracy(each) for each in found.values()))
    stored = library.entry("smolvlm", "256m")["calibration"]["temperature"]
    assert stored == pytest.approx([choice, choice, noul], rel=0.05)


def test_five_kinds_of_clothes(server):
    exact, small = (
        clothes.outcomes(server, name, "test", clothes.FIVE)
        for name in ("smolvlm:256m", "smolvlm:256m-int8")
    )
    for kind in exact:
        same = [a.answer == b.answer for a, b in zip(exact[kind], small[kind], strict=True)]
        figures = (
            f"{metrics.accuracy(each):.3f} ({metrics.calibration_error(each):.2f})"
            for each in (exact[kind], small[kind])
        )
        print("\n", kind, *figures, f"same answer {sum(same)} of {len(same)}")
    assert metrics.accuracy(exact["choice"]) >= 0.85


def test_the_gguf_of_it(tmp_path):
    projector = real.gguf(real.INSTRUCT, "f16", projector=True)
    lines = [f"FROM {real.gguf(real.INSTRUCT, 'q8_0')}", f"PROJECTOR {projector}"]
    (tmp_path / "Modelfile").write_text("\n".join([*lines, "PARAMETER tiling off"]))
    with Server(tmp_path) as server:
        server.cli("create", "gguf", cwd=tmp_path)
        found = clothes.outcomes(server, "gguf", "test", clothes.FIVE)
    print("\n", *(f"{kind} {metrics.accuracy(each):.3f}" for kind, each in found.items()))
    assert metrics.accuracy(found["choice"]) >= 0.75
