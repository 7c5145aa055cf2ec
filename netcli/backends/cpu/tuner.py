"""Tunes the thread count of a program by timing alternatives while it runs.

The cost of moving a small model's weights between cores differs tenfold between machines, and
changes with their load. Results are the same for any thread count, so trials are safe.
"""

MIN_STEPS, MIN_SECONDS = 4, 0.02  # in a sample, which may span several calls
MAX_WAIT = 128  # samples between trials
MARGIN = 0.95  # a candidate must be clearly faster, as timings are noisy
SLOW_STEP_SECONDS = 0.01  # trying fewer threads on a longer step costs more than it could gain


class ThreadTuner:
    """Run each call on `threads` threads, and `record` how long it took."""

    def __init__(self, max_threads: int) -> None:
        self._counts = sorted(
            {-(-max_threads // (1 << halvings)) for halvings in range(max_threads.bit_length() + 1)}
        )
        self._best = self._running = len(self._counts) - 1
        self._direction = -1  # towards the next candidate
        self._wait = self._samples_left = 2  # the first finds the caches cold
        self._steps, self._seconds, self._best_seconds = 0, 0.0, 0.0

    @property
    def threads(self) -> int:
        return self._counts[self._running]

    def record(self, steps: int, seconds: float) -> None:
        self._steps, self._seconds = self._steps + steps, self._seconds + seconds
        if self._steps < MIN_STEPS or self._seconds < MIN_SECONDS:
            return
        step_seconds, self._steps, self._seconds = self._seconds / self._steps, 0, 0.0
        if self._running != self._best:
            self._end_trial(step_seconds)
            return
        self._best_seconds, self._samples_left = step_seconds, self._samples_left - 1
        if self._samples_left <= 0:
            self._start_trial()

    def _start_trial(self) -> None:
        lowest = self._best if self._best_seconds > SLOW_STEP_SECONDS else 0
        for direction in (self._direction, -self._direction):
            if self._best + direction in range(lowest, len(self._counts)):
                self._direction, self._running = direction, self._best + direction
                return

    def _end_trial(self, step_seconds: float) -> None:
        if step_seconds < MARGIN * self._best_seconds:
            self._best, self._wait = self._running, 1
        else:
            self._direction, self._wait = -self._direction, min(2 * self._wait, MAX_WAIT)
        self._running, self._samples_left = self._best, self._wait
