import pandas as pd
import pytest
from playwright.sync_api import expect

from omop_gram.labs.review.usagi import read_usagi, write_usagi
from omop_gram.labs.review.verdicts import read_review
from omop_gram.report.review_page import write_review_page
from tests.browser import chromium, page  # noqa: F401
from tests.review.proposals import AWKWARD, CANDIDATES, CODES, verdicts


def show(tab, folder, codes=CODES, candidates=CANDIDATES, name="review.html"):
    write_review_page(codes, candidates, folder / name)
    tab.goto((folder / name).as_uri())
    return tab


@pytest.fixture
def tab(page, tmp_path):  # noqa: F811
    return show(page, tmp_path)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def enter(tab, key, text):
    press(tab, key)
    tab.keyboard.type(text)
    press(tab, "Enter")


def saved(tab):
    with tab.expect_download() as download:
        press(tab, "s")
    download.value.save_as("saved.csv")
    return "saved.csv"


def listed(tab, column):
    return tab.locator(f".row > :nth-child({column})").all_text_contents()


def test_codes_come_by_volume_with_their_share_evidence_and_distribution(tab):
    assert listed(tab, 3) == ["600", "200", "120", "50", "30"]
    assert listed(tab, 6) == ["60.0%", "80.0%", "92.0%", "97.0%", "100.0%"]
    first = tab.locator("#candidates li").first
    expect(first).to_contain_text("The names match")
    local, reference = (first.locator(f"path.{name}").bounding_box() for name in ("local", "reference"))
    assert local["height"] == pytest.approx(reference["height"], abs=4)
    assert first.locator("text").all_text_contents()[:2] == ["here: median 4.1", "reference: median 4"]
    assert tab.locator("#candidates mark").all_text_contents() == ["Blood"]


def test_a_whole_review_by_keyboard_survives_a_reload_and_is_saved(tab):
    enter(tab, "r", "reviewer 1")
    press(tab, "a", "2")
    expect(tab.locator("#coverage")).to_have_text("80.0% of results covered · 2 of 5 codes decided")
    enter(tab, "m", "ask the lab, fast")
    press(tab, "f")
    enter(tab, "t", "718-8")
    expect(tab.locator("#message")).to_contain_text("is not a LOINC code")
    press(tab, "Backspace", "7", "Enter", "n")
    tab.reload()

    review = read_review(saved(tab))
    assert verdicts(review) == {
        ("K", "mmol/L", "approved", 3023103, "2823-3"),
        ("GLU", "mg/dL", "approved", 3004501, "2345-7"),
        ("GLU", "mmol/L", "rejected", 3013826, "14749-6"),
        ("00123", "", "approved", 0, "718-7"),
        ("-A", "+/-", "no_match", 0, ""),
    }
    assert {it.decided_by for it in review.decisions} == {"reviewer 1"}
    assert [it.comment for it in review.decisions if it.comment] == ["ask the lab, fast"]


def test_undone_and_cleared_decisions_leave_the_file_as_python_writes_it(tab):
    press(tab, "ArrowRight", "Enter")
    expect(tab.locator("#message")).to_contain_text("approved: LOINC 6298-4")
    press(tab, "u", "j", "a", "k", "c")
    write_usagi(CODES, CANDIDATES, "python.csv")
    pd.testing.assert_frame_equal(read_usagi(saved(tab)), read_usagi("python.csv"))


def test_the_page_says_what_a_codes_results_have_now(page, tmp_path):  # noqa: F811
    show(page, tmp_path, CODES.assign(shortfall="Results now: 599 without a concept"))
    expect(page.locator("#facts")).to_contain_text("600 rows · Results now: 599 without a concept")


def test_search_and_filter(tab):
    enter(tab, "/", "gluc mmol")
    assert listed(tab, 3) == ["120"]
    press(tab, "a", "/", "Backspace", "Enter")
    for expected in [["600", "200", "50", "30"], ["600"], ["200", "50", "30"], ["120"], []]:
        press(tab, "v")
        assert listed(tab, 3) == expected
    expect(tab.locator("#nothing")).to_be_visible()
    press(tab, "a", "f", "m", "u")
    expect(tab.locator("#coverage")).to_contain_text("0 of 5 codes")


def test_a_key_that_is_held_down_approves_one_code(tab):
    for _ in range(4):
        tab.keyboard.down("a")
    expect(tab.locator("#coverage")).to_contain_text("1 of 5 codes")


def test_markup_in_a_name_is_shown_as_text(tab):
    press(tab, "End")
    assert tab.locator("#name").text_content() == tab.locator("#candidates strong").text_content() == AWKWARD
    assert tab.locator("img").count() == 0


def test_the_values_of_a_few_patients_are_not_in_the_file(tab, tmp_path):
    press(tab, "j", "j")
    expect(tab.locator("#candidates")).to_contain_text("too few patients")
    assert "7.654" not in (tmp_path / "review.html").read_text("utf-8")


def test_another_page_does_not_share_the_decisions(tab, tmp_path):
    press(tab, "a")
    expect(show(tab, tmp_path, name="other.html").locator("#coverage")).to_contain_text("0 of 5 codes")
    expect(show(tab, tmp_path, CODES[:0], CANDIDATES[:0]).locator("#nothing")).to_be_visible()


def test_of_ten_thousand_codes_only_those_in_sight_are_drawn(page, tmp_path):  # noqa: F811
    numbers = pd.DataFrame({"code": [f"C{n}" for n in range(10_000)]})
    codes, candidates = (it[it.code == "K"].drop(columns="code").merge(numbers, "cross") for it in (CODES, CANDIDATES))
    tab = show(page, tmp_path, codes, candidates)
    press(tab, "End", "a")
    assert tab.locator("body *").count() < 400
    expect(tab.locator(".row").last).to_contain_text("C9999")
    assert verdicts(read_review(saved(tab))) == {("C9999", "mmol/L", "approved", 3023103, "2823-3")}
