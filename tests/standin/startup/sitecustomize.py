"""With this folder and the checkout on PYTHONPATH, every Python process has the stand-in as its GPU."""

from tests import standin

standin.install()
