"""The README's picture of the demo's report: python -m benchmarks.picture"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH, HEIGHT = 1150, 1270


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        subprocess.run([sys.executable, "-m", "mahavec", "demo", "--report", report], check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.goto(report.as_uri())
        whole = Image.open(io.BytesIO(page.screenshot(full_page=True)))
        second = int(page.locator("#mistakes").bounding_box()["y"])
    picture = Image.new("RGB", (2 * WIDTH, HEIGHT))
    for column, top in enumerate((0, second)):
        picture.paste(whole.crop((0, top, WIDTH, top + HEIGHT)), (column * WIDTH, 0))
    picture.thumbnail((1500, 1500), Image.Resampling.LANCZOS)
    picture.save(Path(__file__).parents[1] / "docs" / "report.jpg", quality=85)


if __name__ == "__main__":
    main()
