"""An ordered map over a thread pool, with bounded read-ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future


def map_in_order[Item, Result](
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], max_pending: int
) -> Iterator[Result]:
    """Like `pool.map`, with at most `max_pending` results waiting.

    If `items` raises, the results of the items before the error are yielded first.
    """
    futures: deque[Future[Result]] = deque()
    iterator, input_error = iter(items), None
    while True:
        try:
            item = next(iterator)
        except StopIteration:
            break
        except Exception as error:
            input_error = error
            break
        futures.append(pool.submit(function, item))
        if len(futures) > max_pending:
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()
    if input_error:
        raise input_error
