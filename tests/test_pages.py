from browser import inspect_page
from support import run

import posegen


def test_the_report_in_a_browser(dataset, tmp_path):
    broken = posegen.inject("pose-error", dataset, tmp_path / 'a<b> & "c"', frames=3)
    assert run("verify", broken, "--html", tmp_path / "report.html").exit_code == 1
    page = inspect_page(tmp_path / "report.html", tmp_path)
    assert "rejected: 3 of 20 frames" in page["text"] and 'a<b> & "c"' in page["text"]
    assert page["widths"] == [320] * 6 and page["fetched"] == 0
