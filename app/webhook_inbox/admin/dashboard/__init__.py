"""/inbox: pages rendered on the server. The script only adds comfort; every page works without it."""
