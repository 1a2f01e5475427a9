"""Sets aside the bags and videos under a folder, with the files that belong to them."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from depthscene.data.layout.file_tree import ARRAY_SUFFIXES, IMAGE_SUFFIXES
from depthscene.data.layout.role_words import Name, read_name

BAG_SUFFIXES = (".bag", ".bag.active", ".mcap", ".db3", ".db3.zstd", ".mcap.zstd")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mts")
BAG_HEADER = "metadata.yaml"


@dataclass
class Containers:
    """Every path is relative to the folder."""

    bags: list[Path] = field(default_factory=list)
    videos: dict[Path, list[Path]] = field(default_factory=dict)
    """Each with its depth frames."""
    ignored: list[Path] = field(default_factory=list)
    rest: list[Path] = field(default_factory=list)


def is_bag(file: Path) -> bool:
    return file.name.endswith(BAG_SUFFIXES)


def is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES


def find_containers(files: list[Path]) -> Containers:
    found, inside, children = Containers(), defaultdict(list), defaultdict(set)
    if not any(is_bag(file) or is_video(file) for file in files):
        return Containers(rest=files)
    for file in files:
        inside[file.parent].append(file)
    for folder in inside:
        for each in (folder, *folder.parents[:-1]) if folder.parts else ():
            children[each.parent].add(each)

    def images(folder: Path) -> list[Path]:
        return [f for f in inside.get(folder, ()) if f.suffix.lower() in IMAGE_SUFFIXES]

    taken: set[Path] = set()
    for folder, own in inside.items():
        bags, videos = list(filter(is_bag, own)), list(filter(is_video, own))
        if folder / BAG_HEADER in own and any(".bag" not in bag.suffixes for bag in bags):
            bags, taken = [folder], taken | set(own)
        found.bags += bags
        taken.update(bags)
        names = {child: read_name(child.name) for child in sorted(children[folder])}
        companions = [child for child, name in names.items() if name.is_companion]
        others = [c for c, name in names.items() if name.stream != "depth" and c not in companions]
        stems = {image.stem for image in images(folder)}
        videos = [video for video in colour_videos(videos) if video.stem not in stems]
        if not videos:
            continue
        most = max(len(images(each)) for each in (folder, *others))
        covers = set(filter(_is_only_a_picture, images(folder)))
        for video in videos:
            places = [
                place for place in depth_folders(video, list(names), len(videos)) if place in inside
            ]
            depths = inside[places[0]] if places else []
            # Frames that were extracted from it are read in its place.
            extracted = depths or read_name(video.stem).is_only_a_role
            if not (extracted and most > max(1, len(depths) // 2)):
                found.videos[video] = [f for f in depths if f.suffix.lower() in ARRAY_SUFFIXES]
                taken.update([video, *found.videos[video]])
                for spare in (*places[1:], *companions) if depths else ():
                    found.ignored += [f for f in inside.get(spare, ()) if f not in taken]
                    taken.update(inside.get(spare, ()))
                found.ignored += sorted(covers - taken)
                taken |= covers
    found.rest = [file for file in files if file not in taken]
    return found


def depth_folders(video: Path, siblings: list[Path], videos_there: int) -> list[Path]:
    """Where its depth may lie, best first: walk_depth/, walk/depth/, depth/walk/ or depth/."""
    words = read_name(video.stem).words()
    names = {folder: read_name(folder.name) for folder in siblings}
    named = [f for f, name in names.items() if name.stream == "depth" and not name.is_companion]
    named.sort(key=lambda folder: -names[folder].rank)
    plain = [folder for folder in named if names[folder].is_only_a_role]
    return [
        *(folder for folder in named if words and names[folder].words() == words),
        video.with_suffix("") / "depth",
        *(folder / video.stem for folder in plain),
        *(plain if videos_there == 1 else ()),
    ]


def colour_videos(videos: list[Path]) -> list[Path]:
    """Of one folder's: not walk_depth.mp4, or depth_walk.mp4 beside walk.mp4, but conf_room.mp4."""
    names = {video: read_name(video.stem) for video in videos}
    plain = {v for v, name in names.items() if name.stream != "depth" and not name.is_companion}
    scenes = {names[video].words() for video in plain}

    def is_a_scene(name: Name) -> bool:
        ending = takewhile(lambda token: token[1] or token[0].isdigit(), reversed(name.tokens))
        role = read_name(" ".join(text for text, _ in ending))
        copy = name.words(companions=False) in scenes
        return not (copy or role.stream == "depth" or role.is_companion)

    return [video for video, name in names.items() if video in plain or is_a_scene(name)]


def _is_only_a_picture(image: Path) -> bool:
    """As thumbnail.jpg is."""
    name = read_name(image.stem)
    return name.is_companion and not name.words(companions=False)
