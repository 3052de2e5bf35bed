import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.checker import check
from tests.chaos.run import run

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Load, faults, and then a check.")
parser.add_argument("--events", type=int, default=200_000)
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--longest-fault", type=float, default=25, metavar="SECONDS")
options = parser.parse_args()

# So that the servers are stopped on the way out.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
folder = Path(tempfile.mkdtemp(prefix="inbox-chaos-"))
print(f"Logs are in {folder}, and are kept if the run fails.", file=sys.stderr)
evidence, figures = run(folder, options.events, options.faults, options.seed, options.longest_fault)
findings = check(evidence)

for name, value in (figures | {kind: len(found) for kind, found in findings.items()}).items():
    print(f"{name:<44}{value:>10,}")
for kind, found in findings.items():
    for example in found[:5]:
        print(f"{kind}: {example}")
if any(findings.values()):
    sys.exit("FAILED")
shutil.rmtree(folder)
print("PASSED")
