"""Painting in a real browser, as a user's hand would."""

import numpy as np
from scipy import ndimage

from tests.strokes import stroke


def name_classes(page, *names):
    for name in names:
        page.fill("#class-name", name)
        page.press("#class-name", "Enter")
        page.wait_for_selector(f"#classes .give[title='{name}'][aria-pressed=true]")
    page.press("#class-name", "Escape")


def view_of(page):
    """The point of the image at the canvas's centre, the scale, and that centre on the page."""
    page.wait_for_selector("#canvas[data-drawn=true]")
    script = "import('./static/easel.js').then(({view}) => [view.x, view.y, view.scale])"
    (x, y, scale), box = page.evaluate(script), page.locator("#canvas").bounding_box()
    return np.array([x, y]), scale, [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]


def drag(page, points, button="left"):
    """Along these columns and rows of the image."""
    centre, scale, on_page = view_of(page)
    first, *rest = (np.subtract(points, centre) * scale + on_page).tolist()
    page.mouse.move(*first)
    page.mouse.down(button=button)
    for point in rest:
        page.mouse.move(*point)
    page.mouse.up(button=button)


def saved(page):
    page.wait_for_selector("#saved:not(:text('Saving…'))", state="attached")


def mapped(page, server):
    """Wait until all the map in view is that of the strokes so far."""
    saved(page)
    page.wait_for_selector(f"body[data-map='{server.summary()['revision']}']", state="attached")


def paint_each_class(page, truth, n_strokes=2, seed=0):
    rng = np.random.default_rng(seed)
    for code in np.unique(truth):
        page.keyboard.press(str(code))
        depth = ndimage.distance_transform_edt(truth == code)
        for _ in range(n_strokes):
            points = stroke(depth >= min(6, 0.8 * depth.max()), rng, min(truth.shape) // 5)
            drag(page, points[::8, ::-1])
    saved(page)


def answer_points(page, server, truths, count):
    """`truths` has each image's by its name."""
    names = {each["id"]: each["name"] for each in server.summary()["pictures"]}
    for _ in range(count):
        summary = server.summary()
        question = summary["question"]
        page.wait_for_selector(f"#title:has-text(' {summary['n_points']} checked')")
        view_of(page)
        page.keyboard.press(str(truths[names[question["image"]]][question["y"], question["x"]]))
        saved(page)
