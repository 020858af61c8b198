"""Runs the program of its first argument in a second thread."""

import runpy
import sys
import threading

del sys.argv[0]
threading.Thread(target=runpy.run_path, args=[sys.argv[0]]).start()
