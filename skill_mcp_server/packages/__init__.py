"""Works out which packages a program needs, and installs them."""
