"""Works out which packages a program needs, and installs them. `ecosystem.py` says how to add a kind of package."""
