import os
import sys

if __name__ == "__main__":
    # `-m` puts the current folder first, where a file being checked could stand in for a library of ours.
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        del sys.path[0]

    from dataflow.cli import main

    main(prog_name="dataflow")
