"""Settings for the site that `make docs` builds."""

from farm import __version__

project, release = "npu-farm", __version__
extensions = ["myst_parser"]
myst_heading_anchors = 3
html_theme = "furo"
html_title = f"npu-farm {__version__}"
html_show_copyright = False
