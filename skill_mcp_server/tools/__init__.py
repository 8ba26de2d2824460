"""Defines the fixed tools, with one module for each family.

To add a tool, return it from its family's `tools` method. A new family is a class with such a method, which is
given the parts that it uses in `app.py`.
"""
