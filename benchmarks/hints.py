"""How often `check_dual` names a planted mistake: `python benchmarks/hints.py [SPELLINGS]`.

Each mistake of tests/planted_duals.py is tried in that many spellings, by default all seven.
"""

import sys
import time
from collections import Counter
from pathlib import Path

from svm_cvx.testing import check_dual

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from planted_duals import SPELLINGS, planted


def main(spellings: int = len(SPELLINGS)) -> None:
    outcomes: Counter[str] = Counter()
    start = time.process_time()
    for number, (name, primal, dual, words) in enumerate(planted()):
        for seed in range(spellings):
            spelling = SPELLINGS[(number + seed) % len(SPELLINGS)]
            check = check_dual(primal, dual.spelt(spelling), seed=seed, reveal=False)
            is_named = all(word in check.hint for word in words)
            outcomes["named" if is_named else check.verdict] += 1
            if not is_named:
                print(f"{name} ({spelling}): {check.verdict}. {check.hint}", flush=True)
    seconds = (time.process_time() - start) / outcomes.total()
    print(f"{dict(outcomes)}; {seconds:.2f} CPU seconds each")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
