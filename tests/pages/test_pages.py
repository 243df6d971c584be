"""The page of `view` and `verify --html`, as a person uses it in Chromium."""

import base64
import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from support import as_scenewise, edited, members_of, run, write_tar

import posegen
from posegen.pages.sheet import posed_picture
from posegen.validation import page as report_page
from posegen.validation.viewing import document

GREEN = "rgb(46, 224, 99)"
HOSTILE = "</script><img src=x onerror=\"window.hacked=1\"> & '{{7*7}}' <!--"


def cards(browser):
    return browser.texts(".card b")


def layers(browser):
    return set(browser.each("#stage [data-layer]", "node.dataset.layer"))


def data_of(page):
    return json.loads(page.read_text().partition('application/json">')[2].partition("</script>")[0])


def decoded(uri):
    return cv2.imdecode(np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8), cv2.IMREAD_UNCHANGED)


def without(root, *kinds):
    """The dataset's only scene, with these folders and its gt_info removed."""
    scene = root / "train_pbr/000000"
    for kind in kinds:
        shutil.rmtree(scene / kind)
    (scene / "scene_gt_info.json").unlink()
    return scene


@pytest.fixture(scope="module")
def clean_page(dataset, tmp_path_factory):
    return posegen.view(dataset, tmp_path_factory.mktemp("view") / "clean.html")


@pytest.fixture(scope="module")
def broken(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("broken") / 'a<b> & "c"'
    return posegen.inject("pose-error", dataset, out, frames=3, strength=2)


def test_a_frame_opens_with_its_layers_names_and_pose(browser, dataset, clean_page):
    browser.open(clean_page)
    frames = posegen.load(dataset)
    assert cards(browser) == [frame.key for frame in frames]
    assert "holds all 20 frames" in browser.text() and "Warning" not in browser.text()
    browser.click(".card:nth-child(2)")
    frame = frames[1]
    assert browser.text("#frame-name") == frame.key
    assert decoded(browser.each("#stage [data-layer=colour]", "node.getAttribute('href')")[0]).shape == (240, 320, 3)
    assert layers(browser) == {"colour", "outline", "fitted", "names"}
    assert sorted(browser.texts("#stage text")) == [f"#{each.index} {each.name}" for each in frame.instances]

    for name in ("masks", "depth", "residual", "axes", "box"):
        browser.click(f"#layer-{name}")
        assert name in layers(browser)
    browser.click("#layer-outline")
    browser.press("2")
    assert not layers(browser) & {"outline", "fitted"}
    near, _, far = (float(text.split()[0]) for text in browser.texts("[data-scale=depth] .scale span"))
    assert near < 1000 * np.median(frame.depth[frame.depth > 0]) < far
    assert "mm" in browser.text("[data-scale=residual]")

    browser.press("1")
    browser.click("#alone")
    for instance in frame.instances:
        browser.click(f"#details tr:nth-child({instance.index + 2})")
        numbers = np.array(browser.texts("#details .matrix td")[:12], float).reshape(3, 4)
        assert np.allclose(numbers, instance.T_cam_obj[:3] * [1, 1, 1, 1000], atol=0.006)
        assert browser.texts("#stage text") == [f"#{instance.index} {instance.name}"]
        # On the screen, the outline lies where the dataset's mask does in the picture.
        picture, outline = (
            browser.each(f"#stage {selector}", "node.getBoundingClientRect().toJSON()")[0]
            for selector in ("[data-layer=colour]", ".outline")
        )
        box = [
            outline[side] - picture[origin]
            for side, origin in zip(("left", "top", "right", "bottom"), "xyxy", strict=True)
        ]
        assert np.allclose(np.multiply(box, 320 / picture["width"]), instance.bbox, atol=0.8)

    def picture_width():
        return browser.each("#stage [data-layer=colour]", "node.getBoundingClientRect().width")[0]

    browser.click("#zoom-actual")
    assert picture_width() == pytest.approx(320, abs=1)
    browser.mouse("#stage", "mouseWheel", deltaX=0, deltaY=-100)
    browser.wait_for("document.querySelector('#stage image').getBoundingClientRect().width > 350")
    browser.press("ArrowRight")
    assert browser.text("#frame-name") == frames[2].key
    browser.press("Escape")
    assert browser.each("dialog", "node.open") == [False] and not browser.fetched()


def test_search_and_filters(browser, dataset, clean_page):
    frames = list(posegen.load(dataset))
    browser.open(clean_page)
    browser.fill("#search", frames[7].key)
    assert cards(browser) == [frames[7].key] and "1 of 20 frames match" in browser.text("#count")
    browser.fill("#search", "")

    labels = [label for frame in frames for label in frame.instances]
    least_visible = min(labels, key=lambda label: label.visib_fract)
    browser.fill("#most", 90)
    assert cards(browser) == sorted({label.frame.key for label in labels if label.visib_fract <= 0.9})
    browser.fill("#object", least_visible.obj_id)
    expected = [label for label in labels if label.visib_fract <= 0.9 and label.obj_id == least_visible.obj_id]
    assert 0 < len(expected) < 20 and cards(browser) == [label.frame.key for label in expected]
    assert all(least_visible.name in text for text in browser.texts(".card .concerned"))
    browser.fill("#status", "off")
    assert cards(browser) == []


def test_charts_have_counts_and_scales(browser, dataset, clean_page):
    distances = [np.linalg.norm(label.T_cam_obj[:3, 3]) for frame in posegen.load(dataset) for label in frame.instances]
    browser.open(clean_page)
    browser.click("#show-charts")
    chart = "#charts svg[aria-label='Distance (m)']"
    bars = [text.replace(":", "").split() for text in browser.texts(f"{chart} title")]
    assert sum(int(count) for _, _, _, count, _ in bars) == len(distances)
    assert float(bars[0][0]) == pytest.approx(min(distances), abs=0.06)
    assert float(bars[-1][2]) == pytest.approx(max(distances), abs=0.06)
    assert {"0", "labels", "Distance (m)"} < set(browser.texts(f"{chart} text"))
    assert len(browser.texts("#charts svg[aria-label^=Viewpoints]")) == 3 and "azimuth" in browser.text()


def test_the_report_leads_with_the_worst_labels(browser, broken, tmp_path):
    assert run("verify", broken, "--html", tmp_path / "r.html", "--labels", tmp_path / "l.csv").exit_code == 1
    rows = list(csv.DictReader((tmp_path / "l.csv").read_text().splitlines()))
    off = list(dict.fromkeys(row["key"] for row in rows if row["status"] == "off"))
    browser.open(tmp_path / "r.html")
    assert "rejected: 3 of 20 frames" in browser.text() and 'a<b> & "c"' in browser.text()
    assert "--html" not in browser.text()
    assert len(off) == 3 and cards(browser)[:3] == off
    browser.click(".card")
    assert browser.text("#details [aria-selected=true]").startswith(f"#{rows[0]['instance']} ")
    assert browser.each("#stage .outline.marked", "node.classList.contains('off')") == [True]
    browser.click("#close")

    browser.fill("#sort", "largest")
    offsets = [float(text.split()[-2]) for text in browser.texts(".card .concerned")]
    assert offsets == sorted(offsets, reverse=True)
    assert offsets[0] == pytest.approx(max(float(row["offset_px"] or 0) for row in rows), abs=0.06)
    browser.fill("#status", "off")
    assert sorted(cards(browser)) == sorted(off)
    browser.click(".alert summary")
    browser.click(".keys button")
    assert browser.text("#frame-name") in off and not browser.fetched()


def test_a_short_report_keeps_failed_frames_and_says_what_it_left_out(broken, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "_FRAMES", 2)
    monkeypatch.setattr(report_page, "_RESERVED", 0)
    report = posegen.verify(broken, html=tmp_path / "r.html", workers=1)
    assert {frame["key"] for frame in data_of(tmp_path / "r.html")["frames"]} < set(report.faults[0].keys)
    text = (tmp_path / "r.html").read_text()
    assert "holds 2 of 20 frames" in text and "Of the frames left out, 1 failed" in text


def test_view_warns_of_wrong_labels(browser, broken, tmp_path, caplog):
    browser.open(posegen.view(broken, tmp_path / "v.html"))
    assert "off" in browser.text("#warnings") and "labels shown are off" in caplog.text


def test_view_warns_of_wrong_pictures(dataset, tmp_path, caplog):
    posegen.view(posegen.inject("colour:flipped", dataset, tmp_path / "flipped"), tmp_path / "v.html")
    assert "the image is upside down" in caplog.text


def test_view_shows_what_is_left_of_damaged_data(browser, dataset, tmp_path):
    key = posegen.load(dataset)[1].key
    damaged = edited(dataset, tmp_path / "d", f"{key}.rgb.jpg", lambda data: data[:40])
    shard = damaged / "shard-000001.tar"
    shard.write_bytes(shard.read_bytes()[: shard.stat().st_size // 2])
    browser.open(posegen.view(damaged, tmp_path / "v.html"))
    assert "shard-000001.tar is damaged" in browser.text("#warnings") and key in browser.text("#warnings")
    browser.fill("#status", "problem")
    assert cards(browser)[0] == key
    browser.click(".card:last-child")
    assert "lacks this frame" in browser.text("#details")


def test_labels_without_evidence_are_not_green_and_get_no_masks(browser, dataset, tmp_path):
    root = as_scenewise(dataset, tmp_path / "bare")
    for path in (without(root, "depth", "mask", "mask_visib") / "rgb").iterdir():
        cv2.imwrite(str(path), np.full((240, 320, 3), 90, np.uint8))
    posegen.verify(root, html=tmp_path / "r.html", workers=1)
    for page in (tmp_path / "r.html", posegen.view(root, tmp_path / "v.html", frames=2)):
        browser.open(page)
        browser.click(".card")
        strokes = browser.each(".outline", "getComputedStyle(node).stroke")
        assert len(strokes) > 3 and GREEN not in strokes and "unchecked" in browser.text("#details")
        browser.press("3")
        assert browser.each("#layer-masks", "node.disabled") == [True] and "masks" not in layers(browser)


def test_labels_that_fit_are_green(browser, clean_page):
    browser.open(clean_page)
    assert set(browser.each(".outline.fits", "getComputedStyle(node).stroke")) == {GREEN}


def test_an_occluder_is_grey_and_an_error_is_coloured(dataset, tmp_path):
    root = as_scenewise(dataset, tmp_path / "occluded")
    scene = without(root, "mask", "mask_visib")
    frame = posegen.load(dataset)[0]
    occluded, pierced = sorted(frame.instances, key=lambda label: -label.visible.count)[:2]
    occluder = occluded.mask_visib
    occluder[:, int(np.median(np.nonzero(occluder)[1])) :] = False
    depth = frame.stored.stored_depth.copy()
    depth[occluder] //= 2
    depth[pierced.mask_visib] += round(80 / frame.stored.depth_scale)
    cv2.imwrite(str(scene / "depth/000000.png"), depth)
    (record,) = data_of(posegen.view(root, tmp_path / "v.html", frames=1))["frames"]
    blue, _, red, alpha = np.moveaxis(decoded(record["residual"]["picture"]).astype(int), 2, 0)
    assert (alpha[occluder] == 255).all() and (red == blue)[occluder].all() and red[occluder].max() < 200
    assert np.median((red - blue)[pierced.mask_visib]) > 100


def test_hostile_names_and_keys_stay_text(browser, dataset, tmp_path):
    key = '<img src=x onerror="hacked=1">&amp;\udcff'
    root = shutil.copytree(dataset / "models", tmp_path / "<i>set" / "models").parent
    info = json.loads((root / "models/models_info.json").read_text())
    info["1"]["name"] = HOSTILE
    (root / "models/models_info.json").write_text(json.dumps(info))
    first = posegen.load(dataset)[0].key
    members = [(name, data) for name, data in members_of(dataset / "shard-000000.tar") if name.startswith(first)]
    write_tar(root / "a.tar", [(name.replace(first, key), data) for name, data in members if "rgb" not in name])
    posegen.verify(root, html=tmp_path / "r.html", workers=1)
    for page in (tmp_path / "r.html", posegen.view(root, tmp_path / "v.html")):
        browser.open(page)
        browser.fill("#search", "<img src")
        assert browser.each(".card b", "node.textContent.slice(0, -1)") == [key[:-1]]
        browser.click("#show-charts")
        assert f"1: {HOSTILE}" in browser.texts("#charts td")
        browser.click("#show-frames")
        browser.click(".card")
        assert any(HOSTILE in text for text in browser.texts("#details td"))
        assert browser.evaluate("window.hacked") is None and not browser.texts("img, i") and not browser.fetched()


def test_the_file_is_bounded_and_says_so(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(document, "_MAX_PIXELS", 20 * 160 * 120)
    monkeypatch.setattr(document, "MAX_BYTES", 100_000)
    page = posegen.view(dataset, tmp_path / "v.html")
    frames = data_of(page)["frames"]
    assert 0 < len(frames) < 20 and decoded(frames[0]["picture"]).shape == (120, 160, 3)
    text = page.read_text()
    assert len(text) < 200_000 and f"leaves out {20 - len(frames)}" in text and "are shrunk" in text


def test_a_sheet_shows_the_first_eight_poses_of_a_pile():
    poses = [([[10 * place, 0, 10 * place, 20]], []) for place in range(1, 30)]
    picture = posed_picture(np.zeros((20, 300, 3), np.uint8), poses)
    assert picture[10, 10::10].any(axis=1).tolist() == [True] * 8 + [False] * 21


def test_the_command_writes_a_page_and_a_contact_sheet(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("view", dataset, "--frames", 5).exit_code == 0
    assert "holds 5 of 20 frames" in (tmp_path / "clean-view.html").read_text()
    assert cv2.imread("clean-view.png").shape == (480, 1280, 3)
    (tmp_path / "mine.html").write_text("mine")
    assert run("view", dataset, "--frames", 1).exit_code == 0
    assert run("view", dataset, "--out", "mine.html").exit_code == 2
