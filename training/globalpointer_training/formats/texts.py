"""Texts and feeds, for the commands that need no labels."""

from dataclasses import dataclass

from .documents import DocumentReader


@dataclass
class TextReader(DocumentReader):
    annotated: bool = False
