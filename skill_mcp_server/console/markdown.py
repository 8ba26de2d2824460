"""Renders a skill's Markdown so that it stays text: no HTML of its own, and nothing that loads by itself."""

from collections.abc import Callable
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_MOST_RENDERED_CHARS = 200_000
# The page has its own headings above the skill's.
_HEADING_SHIFT = 2
_LOWEST_HEADING = 6


def rendered(text: str, *, link_to_file: Callable[[str], str]) -> Markup:
    """Returns HTML. `link_to_file` gives the address for a relative link."""
    if len(text) > _MOST_RENDERED_CHARS:
        return Markup('<pre tabindex="0">{}</pre>').format(text)
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + _HEADING_SHIFT, _LOWEST_HEADING)}"
        elif token.type in ("th_open", "td_open"):
            token.attrs.pop("style", None)  # The content security policy forbids it.
        for child in token.children or ():
            if child.type == "link_open":
                _redirect(child, link_to_file)
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _redirect(link: Token, link_to_file: Callable[[str], str]) -> None:
    target = str(link.attrs["href"])
    if target.startswith(("https://", "http://", "mailto:")):
        link.attrs |= {"rel": "noreferrer", "target": "_blank"}
    elif not target.startswith("#"):
        link.attrs["href"] = link_to_file(unquote(target.partition("#")[0]))
