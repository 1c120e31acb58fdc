"""The servers as users start them: processes of their own, on loopback."""

import os
import re
import secrets
import time
from contextlib import contextmanager

import requests

from tests.forked import Forked


class Running:
    def __init__(self, process, errors=str, address=None):
        self.process, self.errors = process, errors
        found = re.search(
            r"(http://[^/\s]+)(/\?token=(\S+))?", address or process.stdout.readline()
        )
        assert found, self.errors()
        self.address, self.root, self.token = found[0], found[1], found[3]
        self.client = requests.Session()
        self.client.trust_env = False  # A proxy has no business with loopback.
        if self.token:
            self.client.params = {"token": self.token}

    def get(self, path, **options):
        return self.client.get(self.root + path, timeout=120, **options)

    def post(self, path, **options):
        return self.client.post(self.root + path, timeout=120, **options)

    def summary(self):
        return self.get("/api/summary").json()

    def wait_for(self, is_reached, seconds=240):
        end = time.monotonic() + seconds
        while not is_reached(summary := self.summary()):
            assert time.monotonic() < end, (summary, self.errors())
            time.sleep(0.1)
        return summary

    def studied(self, seconds=240):
        return self.wait_for(lambda summary: not summary["is_studying"], seconds)

    def cards(self, view, **choice):
        sections = self.post(f"/api/views/{view}", json=choice).json()["sections"]
        return [card for section in sections for card in section["cards"]]

    def act(self, **action):
        return self.post("/api/actions", json={"action": action})

    def classes(self, *names):
        """Their ids, by name. Those that are named are made if need be."""
        for name in sorted(set(names) - {each["name"] for each in self.summary()["classes"]}):
            self.act(do="add", id=secrets.token_hex(4), name=name).raise_for_status()
        return {each["name"]: each["id"] for each in self.summary()["classes"]}

    def give(self, cards, truth, view, ids=None):
        ids = ids or self.classes(*(truth[card["name"]] for card in cards))
        images = [
            {"id": c["id"], "seen": c["answer"], "label": ids[truth[c["name"]]]} for c in cards
        ]
        self.act(do="label", view=view, images=images).raise_for_status()

    def do(self, task):
        self.post(f"/api/tasks/{task}").raise_for_status()
        return self.wait_for(lambda summary: summary["task"] is None)


@contextmanager
def running(*arguments, **environment):
    extra = ["--no-browser"] if arguments[0] == "label" else ["--port", "0"]
    with Forked(*arguments, *extra, env=os.environ | environment) as process:
        server = Running(process, process.errors)
        with server.client:
            yield server
        assert "Traceback" not in server.errors(), server.errors()
