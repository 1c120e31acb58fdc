"""Each field's well, plate and condition, from names and tables as people have them."""

from pathlib import Path

import pytest

from mahavec.counting.layout import layout_of
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.table_cells import TableOptions

TWO_PLATES = ["P1/B02_s1", "P1/B02_s2", "P1/B03_s1", "P2/B02_s1", "P2/B03_s1"]


@pytest.fixture
def layout(tmp_path, monkeypatch):
    def of(names, table=None, by="dose", sources=("all",)):
        for name in names:
            (path := Path("all", name)).parent.mkdir(parents=True, exist_ok=True)
            for ending in (".png", ".geojson"):
                Path(f"{path}{ending}").touch()
        Path("plate.csv").write_text((table or "").replace(" ", "\n"))
        options = DataOptions(TableOptions(objects="{stem}.geojson"))
        found = layout_of(list(map(Path, sources)), options, [by], table and Path("plate.csv"))
        return "".join(own for (own,) in found.conditions), len(set(found.units))

    monkeypatch.chdir(tmp_path)
    return of


@pytest.mark.parametrize(
    ("names", "n_wells"),
    [
        (["B02_F01", "B02_F02", "C01_F01"], 2),
        (["P01_B02_s1", "P02_B02_s1", "P02_C01_s1"], 3),
        (["0900_B02_s1", "0901_B02_s2", "0902_C01_s1"], 2),
        (["B2_a", "B2_b", "C1_a"], 2),
        (["r02c02f01", "r02c02f02", "r03c01f01"], 2),
    ],
)
def test_a_well_is_found_in_a_name(layout, names, n_wells):
    assert layout(names, "well,dose B2,x C01,y F01,z F02,z") == ("xxy", n_wells)


@pytest.mark.parametrize("sources", [["all"], ["all/P1", "all/P2"]])
@pytest.mark.parametrize(
    "table",
    [
        "plate,well,dose P1,B02,a P1,B03,b p2,B02,c p2,B03,d",
        "image,dose " + " ".join(map("{},{}".format, TWO_PLATES, "aabcd")),
    ],
)
def test_plates_stay_apart(layout, table, sources):
    assert layout(TWO_PLATES, table, sources=sources) == ("aabcd", 4)


@pytest.mark.parametrize(
    ("table", "sources", "message"),
    [
        ("plate,well,dose P1,B02,a P1,B03,b", ["all"], "not the folder of all/P2"),
        ("plate,well,dose P1,B02,a P1,B03,b", ["all/P2"], "not the folder of all/P2"),
        ("image,dose P1/B02_s1,a P1/B02_s2,a P1/B03_s1,b", ["all"], "no row for all/P2"),
        ("image,dose B02_s1,a B02_s2,a B03_s1,b", ["all"], "fits several images"),
    ],
)
def test_one_plates_table_is_not_taken_for_another(layout, table, sources, message):
    with pytest.raises(ValueError, match=message):
        layout(TWO_PLATES, table, sources=sources)


def test_a_condition_is_not_taken_for_a_specimen(layout):
    assert layout(["B02", "B03", "C02"], "well,group B2,x B3,x C2,y", "group") == ("xxy", 3)
    folders = ["more/x/1", "more/x/2", "more/y/3"]
    assert layout(folders, by="folder1", sources=["all/more/x", "all/more/y"]) == ("xxy", 3)
