import sys

from . import bootstrap, version

if "--version" in sys.argv:
    print("pip", version())
else:
    bootstrap()
