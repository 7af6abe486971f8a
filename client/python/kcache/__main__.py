"""python -m kcache is the kcache command, for an environment whose bin folder is not on PATH."""

import os
import signal
import sys

# Python ignores these signals, and the command that `kcache run` starts would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(__file__), "bin", "kcache"), ["kcache", *sys.argv[1:]])
