"""Sphinx settings. The tests run every page's Python examples."""

import itlearn

project = "itlearn"
version = release = itlearn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
default_role = "py:obj"
myst_heading_anchors = 3

# Inherited members are listed, but for those of these classes.
autodoc_default_options = {"members": True, "inherited-members": "BaseException,tuple"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
napoleon_attr_annotations = False
