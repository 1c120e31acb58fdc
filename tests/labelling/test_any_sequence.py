"""After any actions, outside edits and restarts, the table is what the page shows, and every
earlier label can be had again."""

import csv
import io
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from mahavec.datasets.loading import DataOptions
from mahavec.labelling.history import START
from mahavec.labelling.listing import key_of
from mahavec.labelling.opening import open_session
from mahavec.web.actions import Act
from mahavec.web.summary import summary
from tests.synthetic import write_image

IMAGES = [f"{n}.png" for n in range(5)]
images = st.lists(st.sampled_from(IMAGES), min_size=1, max_size=3, unique=True)
names = st.sampled_from(["oak", "ash", "elm; old", "007"])
tabs, numbers = st.sampled_from(["a", "b"]), st.integers(0, 99)


class Labelling(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.stack = Path(tempfile.mkdtemp()), ExitStack()
        for name in IMAGES:
            write_image(self.folder / name, np.zeros((2, 2)))
        self.table = self.folder / "labels.csv"
        self.table.write_text("image;label\n0.png;oak\n1.png;ash\n")
        self.versions, self.after_step, self.n_made = [], {}, 0
        self.restart()

    def teardown(self):
        self.stack.close()
        shutil.rmtree(self.folder)

    def page(self, tab="a"):
        self.session.look_at_files()
        return summary(self.session, tab, map(key_of, IMAGES))

    def shown(self):
        page = self.page()
        classes = {each["id"]: each["name"] for each in page["classes"]}
        answers = {c["name"]: classes.get(c["answer"], c["answer"]) for c in page["cards"].values()}
        return {name: answer for name, answer in answers.items() if answer}

    def keys(self):
        return {each["id"]: each["slot"] for each in self.page()["classes"]}

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.table.read_text()), delimiter=";"))

    def notes(self):
        return {row["image"]: row["note"] for row in self.rows() if row.get("note")}

    def act(self, tab, **action):
        return self.session.act(tab, Act(action=action).action.apply)

    def act_on_labels(self, tab, **action):
        """Whatever it is, it moves no other class's key, and leaves her notes alone."""
        keys, notes = self.keys(), self.notes()
        with suppress(ValueError):  # A name may be taken.
            self.act(tab, **action)
        assert all(keys.get(id, slot) == slot for id, slot in self.keys().items())
        assert self.notes() == notes

    def a_class(self, number):
        classes = self.page()["classes"]
        return classes[number % len(classes)]

    def seen(self, chosen, **more):
        cards = self.page()["cards"]
        return [{"id": key_of(n), "seen": cards[key_of(n)]["answer"], **more} for n in chosen]

    def save(self, rows, headings, stopped):
        keys = self.keys()
        with self.table.open("w", newline="") as file:
            writer = csv.DictWriter(file, headings, delimiter=";")
            writer.writerows([dict(zip(headings, headings, strict=True)), *rows])
        if stopped:
            self.restart()
        assert all(keys.get(id, slot) == slot for id, slot in self.keys().items())

    def headings(self):
        return self.table.read_text().splitlines()[0].split(";")

    @rule()
    def restart(self):
        self.stack.close()
        self.session = self.stack.enter_context(
            open_session(self.folder, None, DataOptions(), {}, 0)
        )

    @rule(tab=tabs, name=names)
    def add(self, tab, name):
        self.n_made += 1
        self.act_on_labels(tab, do="add", id=f"{self.n_made:08}", name=name)

    @precondition(lambda self: self.page()["classes"])
    @rule(tab=tabs, chosen=images, number=numbers)
    def label(self, tab, chosen, number):
        before, label = self.shown(), self.a_class(number)
        self.act_on_labels(tab, do="label", view="all", images=self.seen(chosen, label=label["id"]))
        assert self.shown() == before | dict.fromkeys(chosen, label["name"])

    @rule(tab=tabs, chosen=images, kind=st.sampled_from(["skip", "clear"]))
    def unlabel(self, tab, chosen, kind):
        self.act_on_labels(tab, do=kind, images=self.seen(chosen))

    @precondition(lambda self: self.page()["classes"])
    @rule(tab=tabs, number=numbers, name=names)
    def rename(self, tab, number, name):
        self.act_on_labels(tab, do="rename", id=self.a_class(number)["id"], name=name)

    @precondition(lambda self: self.page()["classes"])
    @rule(tab=tabs, number=numbers, into=st.none() | numbers)
    def remove(self, tab, number, into):
        gone, into = self.a_class(number), None if into is None else self.a_class(into)["id"]
        self.act_on_labels(tab, do="remove", id=gone["id"], count=gone["count"], into=into)

    @rule(tab=tabs, kind=st.sampled_from(["undo", "redo"]))
    def press(self, tab, kind):
        if offer := self.page(tab)[kind]:
            self.act_on_labels(tab, do=kind, step=offer["step"])

    @rule(tab=tabs, number=numbers)
    def revert_any_step(self, tab, number):
        history = self.session.file.history
        step = number % len(history.steps)
        with suppress(ValueError):
            self.act(tab, do="redo" if step in history.undone else "undo", step=step)

    @rule()
    def undo_and_redo_the_last_step(self):
        *_, last = steps = self.session.file.history.steps
        if last.author != START and last.reverts is None:
            step = len(steps) - 1
            self.act("a", do="undo", step=step)
            assert (self.shown(), self.notes()) == self.after_step[step - 1]
            self.remember()
            self.act("a", do="redo", step=step)
            assert (self.shown(), self.notes()) == self.after_step[step]

    @rule(number=numbers)
    def go_back(self, number):
        step, notes = number % len(self.session.file.history.steps), self.notes()
        self.act("a", do="restore", step=step)
        assert (self.shown(), self.notes()) == (self.after_step[step][0], notes)

    @rule(number=numbers, name=names | st.none(), stopped=st.booleans())
    def edit_or_delete_a_row(self, number, name, stopped):
        if rows := self.rows():
            row = rows.pop(number % len(rows))
            self.save(rows + [row | {"label": name}] * bool(name), self.headings(), stopped)

    @rule(stopped=st.booleans())
    def sort(self, stopped):
        self.save(self.rows()[::-1], self.headings(), stopped)

    @rule(number=numbers, note=st.sampled_from(["=LEN(A2)", "- see book", "-0,5"]))
    def write_a_note(self, number, note):
        rows = self.rows()
        if listed := [row for row in rows if row["image"]]:
            listed[number % len(listed)]["note"] = note
            self.save(rows, list(dict.fromkeys([*self.headings(), "note"])), False)

    @rule(number=numbers, stopped=st.booleans())
    def save_an_old_table(self, number, stopped):
        self.table.write_bytes(self.versions[number % len(self.versions)])
        if stopped:
            self.restart()

    def remember(self):
        self.after_step[self.page()["revision"] - 1] = (self.shown(), self.notes())
        self.versions.append(self.table.read_bytes())

    @invariant()
    def the_table_is_what_the_page_shows(self):
        page, rows = self.page(), self.rows()
        assert not page["table_fault"]
        skipped = {row["image"]: "skipped" for row in rows if row.get("labelled_how") == "skipped"}
        labelled = {row["image"]: row["label"] for row in rows if row["image"] and row["label"]}
        assert self.shown() == skipped | labelled
        assert {each["name"] for each in page["classes"]} == {row["label"] for row in rows} - {""}
        assert self.session.file.history.labels == self.session.file.labels
        self.remember()


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(max_examples=30, stateful_step_count=30)
