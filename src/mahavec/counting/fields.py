"""Each field's objects, classified and drawn from one decoding. Finished fields are kept."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import call
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mahavec._source import source_digest
from mahavec.core.arrays import Map
from mahavec.counting.pictures import files_for
from mahavec.datasets.fields import mask_of
from mahavec.datasets.objects import read_objects
from mahavec.datasets.outline_files import annotations_of
from mahavec.embedding.embedding import ImageResult, answer_of
from mahavec.embedding.estimator import READING_PARAMS, executor_of
from mahavec.embedding.stream import described, thread_limit
from mahavec.io.naming import files_of
from mahavec.io.objects import FieldObject, ObjectSet, objects_of
from mahavec.io.raster import ImageSource
from mahavec.models.fitted import FittedModel
from mahavec.models.recognising import recognising
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import IMAGE_ERRORS, TileStream
from mahavec.preprocessing.windows import check_inside
from mahavec.runtime.cache import Cache, NoCache, cache_key
from mahavec.runtime.cluster import Task
from mahavec.runtime.diagnostics import Code, Diagnostic
from mahavec.runtime.executor import Executor
from mahavec.runtime.resuming import stamp

_OBJECTS_A_JOB = 8
_KIND = "result"  # The cache keeps these longest.


class Field(NamedTuple):
    image: Path
    objects: ObjectSet | str  # Or the pattern of their file, which is read when its turn comes.

    @property
    def file(self) -> Path:
        own = self.objects
        return own.file if isinstance(own, ObjectSet) else annotations_of(self.image, own)


class CountedObject(NamedTuple):
    name: str
    id: str
    x: float
    y: float
    place: dict[str, str]
    area: int | None
    code: int
    confidence: float | None
    unusual: bool
    trained_on: bool


class CountedField(NamedTuple):
    objects: Sequence[CountedObject] = ()
    files: Mapping[str, bytes] = {}  # By the ending of their names.
    remarks: Sequence[str] = ()
    problem: str = ""  # Such a field counts nowhere.


@dataclass
class _Counting:
    """Work for an executor, which yields a `CountedField` for each field."""

    model: FittedModel[Any]
    rate: float
    stream: TileStream

    def prepare(self, executor: Executor) -> None:
        self.stream.prepare(executor)

    def tasks(self, items: Sequence[Field], n_threads: int) -> Iterator[Task]:
        for field in items:
            image = field.image.absolute()
            yield Task([field._replace(image=image)], files_of(image))

    def run(self, items: Sequence[Field], thread_map: Map) -> Iterator[CountedField]:
        """The next field is decoded while the threads finish this one."""
        done = thread_map(call, (job for field in items for job in self._jobs(field)))
        for finish, own in groupby(done, lambda result: result[0]):
            yield finish([answer for _, answers in own for answer in answers])

    def _jobs(self, field: Field) -> Iterator[Callable[[], Any]]:
        """Each gives the function that finishes its field, and some of the answers for that."""
        try:
            objects, scan = self._opened(field)
        except IMAGE_ERRORS as error:
            failed = CountedField(problem=str(error).replace("\n", " "))
            yield lambda: (lambda _: failed, [])
            return
        finish, size = (
            partial(self._finished, objects, scan),
            max(_OBJECTS_A_JOB, self.stream.step.batch_size),
        )
        for first in range(0, max(len(objects), 1), size):
            yield partial(self._classified, finish, objects[first : first + size], scan)

    def _opened(self, field: Field) -> tuple[list[FieldObject], ImageSource]:
        if isinstance(among := field.objects, str):
            among = read_objects(mask_of(field.image, among))
        objects, scan = objects_of(field.image, among), self.model.preprocessor.open(field.image)
        among.check_fits(field.image, scan)
        for each in objects:
            check_inside(each, scan)
        return objects, scan

    def _classified(self, finish: Any, objects: list[FieldObject], scan: ImageSource) -> Any:
        try:
            windows = [self.model.preprocessor.window_of(each, scan) for each in objects]
        except IMAGE_ERRORS as error:  # A slide is decoded only now.
            return finish, [ImageResult(problem=Diagnostic(Code.FAILED, (str(error),)))]
        requests = [Request(number, window) for number, window in enumerate(windows)]
        pairs = zip(requests, self.stream.run(requests, map), strict=True)
        return finish, [answer_of(request, [result], strict=False) for request, result in pairs]

    def _finished(
        self, objects: list[FieldObject], scan: ImageSource, answers: list[ImageResult]
    ) -> CountedField:
        if problem := next((each.problem for each in answers if each.problem), None):
            return CountedField(problem=str(problem))
        head, trained_on, counted = self.model.head, Diagnostic(Code.TRAINED_ON), []
        found = head.assess(self.model.tile_scores(answers), self.rate) if objects else None
        for n, (each, answer) in enumerate(zip(objects, answers, strict=True)):
            cells = head.cells(found, n, None)
            code = head.categories.index(head.category_of(cells))
            said = (cells.get("confidence"), cells["unusual"], trained_on in answer.remarks)
            counted.append(
                CountedObject(each.name, each.id, *each.centre, each.place, each.area, code, *said)
            )
        remarks = {
            str(remark) for each in answers for remark in each.remarks if remark != trained_on
        }
        files = files_for(objects, [each.code for each in counted], scan, self.model)
        return CountedField(counted, files, sorted(remarks))


def count_fields(
    model: Any, file: Path, fields: Sequence[Field]
) -> Generator[CountedField, None, None]:
    """`model` was loaded from `file`. A run that is repeated takes up what is finished."""
    fitted, executor = recognising(model, near_copies=False), executor_of(model)
    cache, embedding = executor.cache or Cache(), fitted.for_head
    settings = repr([getattr(model, name) for name in (*READING_PARAMS, "false_alarms")])
    work = stamp([file.absolute()], source_digest(), settings)
    keys = [
        cache_key(
            work, stamp(each.absolute() for each in [*files_of(f.image), f.file]), f.image.name
        )
        for f in fields
    ]
    is_due = [not cache.path(key, _KIND).exists() for key in keys]
    chain = described(embedding.branches, fitted.scoring_steps(executor), executor)
    counting = _Counting(fitted, model.false_alarms, TileStream(fitted.preprocessor, chain))
    n_jobs = thread_limit(embedding.branches, fitted.preprocessor.window_side**2, executor)
    # The features of so many objects would drive all else out of the cache.
    computing = replace(executor, n_jobs=n_jobs, cache=NoCache())
    due = [field for field, own in zip(fields, is_due, strict=True) if own]
    with ExitStack() as stack, executor.stage("Counting", max(len(due), 1)) as advance:
        results = stack.enter_context(computing.map(counting, due)) if due else iter(())
        for field, key, is_new in zip(fields, keys, is_due, strict=True):
            if is_new:
                found = next(results)
                advance(1)
            elif kept := _kept(cache, key):
                yield kept
                continue
            else:  # It has left the cache since the run began.
                with computing.map(replace(counting), [field]) as alone:
                    found = next(alone)
            if not found.problem:
                _keep(found, cache, key)
            yield found


def _keep(found: CountedField, cache: Cache, key: str) -> None:
    contents = {**found.files, "": json.dumps([found.objects, found.remarks]).encode()}
    cache.write(key, _KIND, {name: np.frombuffer(own, np.uint8) for name, own in contents.items()})


def _kept(cache: Cache, key: str) -> CountedField | None:
    if not (arrays := cache.read(key, _KIND)):
        return None
    files = {name: array.tobytes() for name, array in arrays.items()}
    objects, remarks = json.loads(files.pop(""))
    return CountedField([CountedObject(*each) for each in objects], files, remarks)
