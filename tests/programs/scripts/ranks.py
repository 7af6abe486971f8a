"""ranks.py COUNT SCRIPT ARGUMENT...: starts copies of a script at once, which share a home folder.

All must give the same values. The time is the slowest copy's.
"""

import json
import subprocess
import sys

count, command = int(sys.argv[1]), [sys.executable, *sys.argv[2:]]
ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(count)]
outputs = [rank.communicate()[0] for rank in ranks]
assert not any(rank.returncode for rank in ranks), [rank.returncode for rank in ranks]
outcomes = [json.loads(output.rpartition("outcome: ")[2].splitlines()[0]) for output in outputs]
assert all(outcome["values"] == outcomes[0]["values"] for outcome in outcomes), outcomes
print("outcome:", json.dumps(max(outcomes, key=lambda outcome: outcome["seconds"])))
