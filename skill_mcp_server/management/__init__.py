"""Does what a person asks for: grant, install, create, check, prepare, report and diagnose.

Each of these is written once, for every face. Nothing here prints or parses a command line.
"""
