"""Finds the examples in the docs, so that a test runs the very text that a reader sees."""

import re
import textwrap

from harness import REPOSITORY


def blocks(page):
    """The text of each fenced block of a Markdown file."""
    found = re.findall(r"^ *```\w*\n(.*?)^ *```$", (REPOSITORY / page).read_text(), re.M | re.S)
    return [textwrap.dedent(text) for text in found]


def block(page, words):
    """The one block of the page that has these words."""
    [text] = [text for text in blocks(page) if words in text]
    return text


def inline(page, words):
    """The one span of code, within a line, that has these words."""
    spans = re.findall(r"`([^`\n]+)`", (REPOSITORY / page).read_text())
    [text] = [text for text in spans if words in text]
    return text


def transcript(text):
    """A block that has prompts, as its commands and the lines that they print."""
    lines = text.splitlines()
    commands = [line[2:] for line in lines if line.startswith("$ ")]
    return "\n".join(commands), [line for line in lines if not line.startswith("$ ")]
