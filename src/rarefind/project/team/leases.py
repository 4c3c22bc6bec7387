"""Time-limited leases on questions, so that concurrent annotators get different items."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from rarefind.errors import PoolExhausted
from rarefind.project.results import Question
from rarefind.storage.caching import prepend_checksum, read_json

LEASE_SECONDS = 600
"""The time after which an unanswered question returns to the pool."""

LeaseTable = dict[str, tuple[float, list[Question]]]


class QuestionLeases:
    """Leases that processes share through a file in the cache, which is safe to delete."""

    def __init__(self, get_cache: Callable[[], Path]) -> None:
        self._get_cache = get_cache
        self._prefetched: list[Question] = []
        self._prefetch_key: object = None

    def lease_questions(
        self,
        author: str,
        n: int,
        is_unanswered: Callable[[Question], bool],
        select_questions: Callable[[int], list[Question]],
        cache_key: object,
    ) -> list[Question]:
        """Lease up to `n` questions to `author`.

        Surplus questions are reused for other authors while `cache_key` is unchanged.
        """
        with self._lock_leases() as leases:
            now, (_, leased_questions) = time.time(), leases.pop(author, (0, []))
            other_leases = {
                name: lease for name, lease in leases.items() if now < lease[0] + LEASE_SECONDS
            }
            leased_ids = {
                question.id
                for _, other_questions in other_leases.values()
                for question in other_questions
            }

            def filter_available(questions: list[Question]) -> list[Question]:
                return [
                    question
                    for question in questions
                    if question.id not in leased_ids and is_unanswered(question)
                ]

            if not other_leases:
                leased_questions = select_questions(n)
            elif len(leased_questions := filter_available(leased_questions)) != n:
                self._prefetched = (
                    filter_available(self._prefetched) if cache_key == self._prefetch_key else []
                )
                if len(self._prefetched) < n:
                    self._prefetched, self._prefetch_key = (
                        filter_available(select_questions(n + len(leased_ids) + len(other_leases))),
                        cache_key,
                    )
                leased_questions, self._prefetched = self._prefetched[:n], self._prefetched[n:]
            if not leased_questions:
                raise PoolExhausted("Others are answering all the questions that are left.")
            leases.clear()
            leases.update(other_leases | {author: (now, leased_questions)})
            return leased_questions

    @contextmanager
    def _lock_leases(self) -> Iterator[LeaseTable]:
        from filelock import FileLock

        file = self._get_cache() / "leases.json"
        with FileLock(file.with_suffix(".lock")):
            saved_leases = read_json(file) or {}
            leases = {
                name: (start_time, [Question(**q) for q in questions])
                for name, (start_time, questions) in saved_leases.items()
            }
            yield leases
            serialised_leases = {
                name: (start_time, list(map(asdict, questions)))
                for name, (start_time, questions) in leases.items()
            }
            file.write_bytes(prepend_checksum(json.dumps(serialised_leases).encode()))
