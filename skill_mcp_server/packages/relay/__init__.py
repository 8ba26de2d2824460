"""Lets installers in a sandbox download from the operator's indexes, without their logins or any other way out."""
