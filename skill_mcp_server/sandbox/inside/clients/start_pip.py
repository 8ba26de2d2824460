"""Starts pip. With `python -m pip`, a module that another skill left in the workspace could take its place."""

import runpy

if __name__ == "__main__":
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
