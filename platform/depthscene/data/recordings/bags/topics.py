"""Chooses a bag's colour and depth topics."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile

from depthscene.data.decoding.files import BadFileError
from depthscene.data.layout.role_words import read_name
from depthscene.data.recordings.bags.opening import Message, OpenBag
from depthscene.data.recordings.bags.pictures import COLOUR_LAYOUTS, DEPTH_TYPES, encoding_of

NO_TOPIC = "none"


def choose_topics(
    bag: OpenBag, rgb_topic: str | None, depth_topic: str | None
) -> tuple[Message, Message | None]:
    """The first message of each."""
    images = [bag.first(topic) for topic in bag.topics("Image", "CompressedImage")]
    encodings = {image.topic: encoding_of(image.fields) for image in images}
    lines = [f"{topic} ({kind}, {bag.counts[topic]:,} frames)" for topic, kind in encodings.items()]
    listed = "\n    ".join(["Its image topics are:", *lines]) if lines else "It has no images."

    def chosen(kind: str, flag: str, asked: str | None, fitting: list[Message]) -> Message:
        if asked:
            fitting = [image for image in images if image.topic.strip("/") == asked.strip("/")]
        if len(fitting) != 1:
            cause = f"has {'several' if fitting else 'no'} {kind} topics"
            cause = f"has no images on the topic {asked}" if asked else cause
            alone = f", or {flag} {NO_TOPIC} for colour alone" if kind == "depth" else ""
            raise BadFileError(f"{cause}. Give {flag}{alone}. {listed}")
        if encodings[fitting[0].topic] not in (DEPTH_TYPES if kind == "depth" else COLOUR_LAYOUTS):
            raise BadFileError(f"has no {kind} that can be read on {fitting[0].topic}. {listed}")
        return fitting[0]

    colours = _narrowed(
        [
            image
            for image in images
            if encodings[image.topic] in COLOUR_LAYOUTS
            if not read_name(image.topic).has_a_companions_word
        ],
        lambda image: not read_name(image.topic).is_companion,
        lambda image: read_name(image.topic).stream != "depth",
        lambda image: encodings[image.topic] not in ("mono8", "8uc1"),
        lambda image: not read_name(image.topic).is_aligned,
    )
    several = "--rgb-topic" + " and --depth-topic" * (depth_topic is None)
    colour = chosen("colour", several, rgb_topic, colours)
    if depth_topic == NO_TOPIC:
        return colour, None
    depths = _narrowed(
        [
            image
            for image in images
            if encodings[image.topic] in DEPTH_TYPES
            if "annotation" not in read_name(image.topic).kinds
        ],
        lambda image: read_name(image.topic).stream == "depth",
        lambda image: bool(image.frame) and image.frame == colour.frame,
        lambda image: shared_words(image.topic, colour.topic),
        lambda image: read_name(image.topic).is_aligned,
    )
    return colour, chosen("depth", "--depth-topic", depth_topic, depths)


def shared_words(*topics: str) -> int:
    """How many words they all begin with."""
    columns = zip(*(re.findall(r"[^/_]+", topic) for topic in topics), strict=False)
    return len(list(takewhile(lambda words: len(set(words)) == 1, columns)))


def _narrowed(images: Sequence[Message], *merits: Callable[[Message], int]) -> list[Message]:
    """The best by each merit in turn, less compressed copies of those."""
    for merit in merits:
        best = max(map(merit, images), default=0)
        images = [image for image in images if merit(image) == best]
    topics = {image.topic for image in images}
    return [image for image in images if image.topic.rpartition("/")[0] not in topics]
