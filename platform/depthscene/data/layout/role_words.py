"""What the name of a file, folder or column says of its content: colour, depth or neither."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, dropwhile

from depthscene.data.layout.file_tree import folded

_VOCABULARY = {
    "picture": r"vis(?:uali[sz](?:ed|ations?)|uals?)?|viz|previews?|colou?r(?:i[sz]ed|ed|maps?)"
    r"|heatmaps?|jet|turbo|hha|overlays?|thumb(?:nail)?s?",
    "annotation": r"masks?|seg(?:mentations?|s)?|semantics?|instances?|panoptic|label(?:s|ids)?|gt"
    r"|annotations?|conf(?:idences?)?|normals?|infra(?:red)?|ir|disp(?:arity|arities)?|fisheye|thermal",
    "depth": r"depths?",
    "colour": r"rgbs?|colou?rs?",
    "image": r"images?|imgs?",
    "not": r"no[nt]",
    "unaligned": r"raw|un(?:aligned|registered)|orig(?:inal)?"
    r"|highres",  # ARKitScenes' laser scan, where lowres_depth is the device's own
    "aligned": r"align(?:ed)?|reg(?:istered)?|transformed|warped",
    "to": r"to|in",
    "filler": r"maps?|frames?|data|files?|paths?|names?|png|npy|bit|mm|rect|filled|bfx|lowres",
}
_KNOWN = re.compile("|".join(f"(?P<{kind}>{words})" for kind, words in _VOCABULARY.items()))
_COMPOUND = re.compile(f"(?:{'|'.join(_VOCABULARY.values())}){{1,6}}")
_TOKEN = re.compile(r"[^\W\d_]+|\d+|[^\s._-]")
_STREAMS = ("depth", "colour", "image")
_COMPANIONS = ("picture", "annotation")


@dataclass(frozen=True)
class Name:
    tokens: tuple[tuple[str, tuple[str, ...]], ...]
    """Each word or number, with the kinds of known word that it is made of."""
    kinds: tuple[str, ...]

    @property
    def stream(self) -> str | None:
        """`depth` for aligned_depth_to_color, and `colour` for color_aligned_to_depth."""
        named = [kind for kind in self.kinds if kind in ("depth", "colour")]
        if "to" in self.kinds and named:
            return named[0]
        return "depth" if "depth" in named else "colour" if named or "image" in self.kinds else None

    @property
    def is_companion(self) -> bool:
        """Whether it names a mask, a preview or the like."""
        colourised = {"depth", "colour"} <= set(self.kinds) and not self.is_aligned
        return colourised or self.has_a_companions_word

    @property
    def has_a_companions_word(self) -> bool:
        return any(kind in _COMPANIONS for kind in self.kinds)

    @property
    def is_aligned(self) -> bool:
        return "not" not in self.kinds and ("aligned" in self.kinds or "to" in self.kinds)

    @property
    def rank(self) -> int:
        """Of several depth maps for one image, the highest is the one registered to it."""
        return 1 if self.is_aligned else -bool({"unaligned", "not"} & set(self.kinds))

    @property
    def is_only_a_role(self) -> bool:
        """Whether it says which stream it holds, and nothing of which scene."""
        numbered = self.stream == "depth"  # as in depth16
        # A folder may be named for its ROS topic, as camera_color_image_raw is.
        tokens = dropwhile(lambda token: token[0] == "camera", self.tokens)
        plain = all(kinds or (numbered and text.isdigit()) for text, kinds in tokens)
        return plain and self.stream is not None and not self.is_companion

    def words(self, *, companions: bool = True) -> tuple[str, ...]:
        """What is left without the words for its role, which a frame's other files share."""
        dropped = _STREAMS if companions else _STREAMS + _COMPANIONS
        # Words such as "raw" and "map" qualify a role only where one is named.
        qualified = any(kind in dropped for kind in self.kinds)
        kept = _COMPANIONS if companions else ()
        return tuple(
            text
            for text, kinds in self.tokens
            if not (qualified and kinds) or any(kind in kept for kind in kinds)
            if not text.startswith("frame")
        )


@lru_cache(maxsize=1 << 16)
def read_name(text: str) -> Name:
    words = _TOKEN.findall(folded(text))
    each = list(map(_kinds, words))
    for place in (place for place, kinds in enumerate(each) if kinds == ("to",)):
        each[place] = _link(each[:place], each[place + 1 :])
    return Name(tuple(zip(words, each, strict=True)), tuple(chain(*each)))


def _link(before: list[tuple[str, ...]], after: list[tuple[str, ...]]) -> tuple[str, ...]:
    """It aligns in depth_to_rgb, qualifies in depth_in_mm, and is a plain word in door_to_hall."""
    streams = [{"depth", "colour"} & set(chain(*side)) for side in (before, after)]
    if (all(streams) and streams[0] != streams[1]) or before[-1:] == [("aligned",)]:
        return ("to",)
    return ("filler",) if before and after and before[-1] and after[0] else ()


def _kinds(token: str) -> tuple[str, ...]:
    """A word such as "aligneddepth" is made of several."""
    if token.isdigit() or not _COMPOUND.fullmatch(token):
        return ()
    if whole := _KNOWN.fullmatch(token):
        return (str(whole.lastgroup),)
    kinds = tuple(str(part.lastgroup) for part in _KNOWN.finditer(token))
    return kinds if {*_STREAMS, *_COMPANIONS} & set(kinds) and "to" not in kinds[:1] else ()
