"""CVAT's XML: <image> elements that hold shapes, or <track> elements that follow one thing."""

import os
import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.layouts import documents, geometry
from metric_learning.readers.layouts.documents import number, numbers
from metric_learning.readers.layouts.folders import existing, image_files
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.parts import PART_NAMES, one_for_each_part, part_in
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools.objects import (
    Objects,
    as_parts,
    in_usual_places,
)

MAX_BYTES = 512 << 20
_ROOT = re.compile(rb"<(?:\w+:)?annotations[\s>].*<(?:\w+:)?(?:meta|image|track)[\s>]", re.DOTALL)
_SHAPES = {
    "box": (("xtl", "ytl", "xbr", "ybr"), lambda *edges: edges),
    "ellipse": (("cx", "cy", "rx", "ry"), lambda x, y, rx, ry: (x - rx, y - ry, x + rx, y + ry)),
    "mask": (("left", "top", "width", "height"), geometry.from_size),
}


def recognises(file: Path) -> bool:
    return bool(_ROOT.search(documents.ends(file)[:4096]))


def find(folder: Path, reading: Reading) -> list[Path]:
    return list(filter(recognises, in_usual_places(folder, ".xml")))


def read(source: Path, reading: Reading) -> Parts:
    files = find(source, reading) if source.is_dir() else [source]
    found: dict[str, Objects] = defaultdict(Objects)
    for part, [file] in one_for_each_part(files, source, "CVAT").items():
        root, lines = documents.read_xml(file, reading, MAX_BYTES)
        subsets = defaultdict(list)
        for image in [*root.iterfind("image"), *_frames(root, file, lines, reading)]:
            subsets[image.get("subset", "")].append(image)
        for subset, images in subsets.items():
            names = [image.get("name", "").strip() for image in images]
            if "" in names:
                line = lines[images[names.index("")]]
                raise InputError(f"{file}, line {line}: an <image> needs a name. Export it again.")
            objects = found[(len(files) == 1 and part_in(subset)) or part]
            for image, photo in zip(images, located(names, file, reading, subset), strict=True):
                _add_objects(objects, image, photo, file, lines)
    ordered = {part: found[part] for part in PART_NAMES.values() if part in found}
    return as_parts(ordered, source, reading)


def _frames(
    root: Element, file: Path, lines: dict[Element, int], reading: Reading
) -> list[Element]:
    """The tracks of "CVAT for video", as the images that they pass through."""
    frames: dict[tuple[int, str], Element] = {}
    is_of_photos = any(mode.text == "annotation" for mode in root.iterfind("meta//mode"))
    names = _photos(root, file, reading) if is_of_photos and root.findall("track") else None
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") == "1" or shape.tag in ("attribute", "track"):
                continue
            place, subset = f"{file}, line {lines[shape]}", track.get("subset", "")
            frame = int(numbers([shape.get("frame")], place, "frame", "its number", 1)[0])
            if names is not None and frame not in names:
                raise InputError(f'{place}: no photo is frame {frame}. Export "CVAT for images".')
            name = f"frame_{frame:06}" if names is None else names[frame]
            shape.attrib |= {"label": track.get("label", ""), "track": track.get("id", "")}
            image = Element("image", name=name, subset=subset)
            frames.setdefault((frame, subset), image).append(shape)
    return [frames[key] for key in sorted(frames)]


def _photos(root: Element, file: Path, reading: Reading) -> dict[int, str]:
    """A task of photos keeps their names, and counts its frames in the order of those."""
    folder = reading.image_root or next(iter(existing(file.parent, "images")), file.parent)
    names = [os.path.relpath(path, folder) for path in image_files(folder, reading)]
    if not names or number(root.findtext("meta/*/size")) != len(names):
        raise InputError(
            f"{file} gives its photos by number, and the {len(names):,} in {folder} are not those "
            'of one task. Export "CVAT for images", which names them.'
        )
    step = re.search(r"step=([1-9]\d{0,8})", root.findtext("meta/*/frame_filter", ""))
    start = int(number(root.findtext("meta/*/start_frame")) or 0)
    reading.remark(f"{file}: frame {start} is {quoted(names[0])}, and so on in the names' order.")
    return {start + place * (int(step[1]) if step else 1): name for place, name in enumerate(names)}


def _add_objects(
    objects: Objects, image: Element, photo: str, file: Path, lines: dict[Element, int]
) -> None:
    if not len(image):
        objects.empty_photos.append(photo)
    for shape in image:
        place, label = f"{file}, line {lines[shape]}", shape.get("label", "").strip()
        pairs = [(x.get("name", ""), (x.text or "").strip()) for x in shape.iterfind("attribute")]
        pairs += [(key, shape.get(key, "")) for key in ("track", "group_id")]
        attributes = {key: value for key, value in pairs if key and value}
        if shape.tag == "tag" and len(image) == 1:
            objects.add(place, photo, label, None, attributes)
        elif shape.tag in (*_SHAPES, "polygon"):
            objects.add(place, photo, label, _region(shape, place), attributes)
            objects.sizes[photo] = number(image.get("width")), number(image.get("height"))
        else:
            objects.leave_out(f"<{shape.tag}>", place)


def _region(shape: Element, place: str) -> geometry.Region:
    if shape.tag == "polygon":
        points = re.split("[,;]", shape.get("points", ""))
        return geometry.around(numbers(points, place, "points", "x,y;x,y and so on"))
    names, to_edges = _SHAPES[shape.tag]
    values = [*map(shape.get, names), shape.get("rotation") or "0"]
    *level, angle = numbers(values, place, ", ".join((*names, "rotation")), "numbers", 5)
    return *to_edges(*level), angle
