"""Child processes that never outlive their parent."""

import multiprocessing
import os
import threading

# Neither an OpenGL context nor CUDA survives a fork.
SPAWN = multiprocessing.get_context("spawn")


def exit_with_parent() -> None:
    """Call in the child. It covers a parent that is killed and so cleans up nothing."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
