"""The labelling page in a real browser, and a server for it whose slow work the test starts."""

import csv
from contextlib import ExitStack, contextmanager

from playwright.sync_api import expect

from mahavec.datasets.loading import DataOptions
from mahavec.datasets.table_cells import TableOptions
from mahavec.labelling.background import BackgroundWorker
from mahavec.labelling.index import Revisits, encoder_like
from mahavec.labelling.opening import open_session
from mahavec.labelling.outputs import TrainingJobs
from mahavec.web.label_page import label_app
from mahavec.web.listening import BackgroundServer, address_of, listen
from tests.running import Running
from tests.synthetic import quick

expect.set_options(timeout=60_000)


@contextmanager
def opened(browser, server, screen="", width=1280):
    """The page must ask no other host for anything, and raise no error."""
    page, faults = browser.new_page(viewport={"width": width, "height": 620}), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("request", lambda r: r.url.startswith(server.root) or faults.append(r.url))
    try:
        page.goto(f"{server.address}#{screen}")
        page.wait_for_selector("#title:not(:empty)")
        yield page
    finally:
        page.close()
    assert not faults


def table_of(folder):
    with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        return {row["image"]: (row["label"], row["labelled_how"]) for row in rows if row["image"]}


def labels_of(folder):
    return {name: label for name, (label, _) in table_of(folder).items() if label}


def names(page, kind=".card"):
    return page.eval_on_selector_all(kind, "cards => cards.map(card => card.title)")


def card(page, name):
    return page.locator(f".card[title='{name}']")


def visit(page, tab):
    page.click(f"nav a[href='#{tab}']")
    page.wait_for_selector(f"nav a[href='#{tab}'][aria-current]")


def settle(page):
    """Wait until the actions so far are saved, and any new images are there."""
    page.wait_for_selector("#saved:not(:text('Saving…'))", state="attached")
    page.wait_for_selector("#scroller:not([inert])", state="attached")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


class Desk:
    """A folder, and one run of the page after another on it, in this process."""

    def __init__(self, browser, folder):
        self.browser, self.folder, self.table = browser, folder, folder / "labels.csv"
        self._stack = ExitStack()

    def start(self, screen="", study=True, pattern=None, method="EucFV", objects=None, source=None):
        self.stop()
        enter = self._stack.enter_context
        options = DataOptions(TableOptions(objects=objects), pattern)
        opening = open_session(source or self.folder, None, options, {}, 0)
        self.session, listener = enter(opening), enter(listen("127.0.0.1", 0))
        thread = BackgroundServer(label_app(self.session, "127.0.0.1", "secret"), listener)
        self._stack.callback(thread.join)
        self._stack.callback(thread.finish)
        self.server = Running(None, address=f"{address_of(listener)}/?token=secret")
        enter(self.server.client)
        model = quick(method)
        jobs = TrainingJobs(method, model, self.session.file.results, True)
        self.session.method, self.session.settings = method, jobs.settings
        self.worker = BackgroundWorker(self.session, encoder_like(model), jobs, True)
        self._revisits = Revisits(self.folder)
        if study:
            self.study()
        return self.tab(screen)

    def tab(self, screen=""):
        return self._stack.enter_context(opened(self.browser, self.server, screen))

    def stop(self):
        self._stack.close()

    def study(self):
        self.worker.look_at_folder()
        self.worker.study(self._revisits)
        self.worker.look_for_shortcuts()

    def do(self, page, button):
        page.click(f"text={button}")
        assert self.session.has_task.wait(60)
        page.wait_for_selector("button:text('Working…')")
        self.worker.do_task()
        assert self.session.task_fault is None
        page.wait_for_selector("button:text('Working…')", state="detached")

    def write(self, labels):
        rows = [f"{name},{label}" for name, label in labels.items()]
        self.table.write_text("\n".join(["image,label", *rows, ""]))

    def sample(self):
        state = self.session.state
        return [state.listing.names[row] for row in state.sample.order]
