"""Sixteen clients at once, which check each answer. `benchmarks.load` keeps them up for a minute.

Each crowd is a function of the seconds to go on for, and returns the server's memory afterwards.
"""

import csv
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count

import psutil
import requests

from tests.running import running
from tests.synthetic import write_unsorted

N_CLIENTS, LEAST_TURNS = 16, 2


def form(files):
    return [("images", (str(file), file.read_bytes())) for file in files]


def press(server, turn, seconds):
    def client(number):
        end = time.monotonic() + seconds
        with requests.Session() as own:
            own.trust_env, own.params = False, server.client.params
            for n in count():
                if n >= LEAST_TURNS and time.monotonic() > end:
                    return
                turn(own, number, n)

    with ThreadPoolExecutor(N_CLIENTS) as pool:
        list(pool.map(client, range(N_CLIENTS)))
    return psutil.Process(server.process.pid).memory_info().rss


def crowd_of_predictions(server, files, expected):
    def turn(own, number, n):
        some = [(number + n + k) % len(files) for k in range(1 + number % 3)]
        reply = own.post(f"{server.root}/predict", files=form(files[k] for k in some))
        found = [(row["label"], row["novelty"]) for row in reply.json()["predictions"]]
        assert found == [(expected.labels[k], expected.novelty[k]) for k in some]

    return partial(press, server, turn)


@contextmanager
def crowd_of_labellers(folder):
    """At the end, the table must hold just the labels that the server said it had saved."""

    def turn(own, number, n):
        card, label = cards[3 * number + n % 3], "abc"[n // 3 % 3]
        assert own.get(f"{server.root}/images/{card['id']}/small").content == pictures[card["id"]]
        assert own.post(f"{server.root}/api/views/teach", json={}).ok
        image = {
            "id": card["id"],
            "seen": ids.get(saved.get(card["name"]), ""),
            "label": ids[label],
        }
        action = {"do": "label", "view": "all", "images": [image]}
        assert own.post(f"{server.root}/api/actions", json={"action": action}).ok
        saved[card["name"]] = label

    write_unsorted(folder, N_CLIENTS)
    with running("label", folder, "--method", "EucFV:words=4") as server:
        server.studied()
        ids, cards, saved = server.classes(*"abc"), server.cards("all"), {}
        pictures = {card["id"]: server.get(f"/images/{card['id']}/small").content for card in cards}
        yield partial(press, server, turn)
    with (folder / "labels.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["image"]]
    assert {row["image"]: row["label"] for row in rows} == saved
    assert len(saved) > N_CLIENTS
