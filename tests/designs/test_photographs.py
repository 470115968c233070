import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from sklearn.datasets import load_sample_images

from toprank.designs.api import analyze_designs, score_designs
from toprank.designs.demo import write_logos


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Generated logos, one of them a blurred favicon, and scikit-learn's photograph of a temple."""
    path = write_logos(tmp_path_factory.mktemp("photographs"), per_class=8)
    temple, flower = map(Image.fromarray, load_sample_images().images)
    temple.save(path.with_name("temple.jpg"))
    flower.save(path.with_name("flower.jpg"))
    Image.open(path.parent / "logos/media-1.png").resize((16, 16)).save(path.parent / "logos/media-1.png")
    photograph = pd.DataFrame([{"name": "Temple", "sector": "Tourism", "image": "temple.jpg"}])
    pd.concat([pd.read_csv(path), photograph]).to_csv(path, index=False)
    return path


def test_photographs_are_listed_left_out_and_not_scored(table, tmp_path, open_report, toprank):
    result = analyze_designs(table, tmp_path)
    assert result.skipped[["name", "reason"]].to_numpy().tolist() == [["Temple", "a photograph, not a logo"]]
    assert "Temple" not in set(result.ranking["name"])
    expect(open_report(result.report).locator("#photographs li")).to_have_text(["TempleTourism"])

    Image.new("RGB", (40, 40), "teal").save(tmp_path / "blank.png")
    for score in score_designs(tmp_path, [table.with_name("flower.jpg"), tmp_path / "blank.png"]):
        assert not score.is_logo
        assert {each.percentile for each in score.classes} == {None}
    done = toprank("designs", "score", tmp_path, table.with_name("flower.jpg"), "--out", tmp_path / "flower.html")
    assert "unlike any logo" in done.stdout
    assert "Percentile" not in done.stdout
    expect(open_report(tmp_path / "flower.html").locator(".notice")).to_contain_text("looks like a photograph")


def test_photographs_can_be_kept(table, tmp_path):
    assert analyze_designs(table, tmp_path, keep_photographs=True).skipped.empty
    assert score_designs(tmp_path, table.with_name("flower.jpg"))[0].classes[0].percentile is not None
