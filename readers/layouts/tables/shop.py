"""A shop's product export, as Shopify writes it, with its pictures downloaded beside it."""

import os
from collections import defaultdict
from dataclasses import replace
from urllib.parse import unquote

from metric_learning.errors import InputError
from metric_learning.messages import examples, quoted
from metric_learning.readers.labels import clean_label
from metric_learning.readers.layouts import folders
from metric_learning.readers.layouts.reading import Reading
from metric_learning.readers.layouts.tables.header import HANDLES, PICTURE_LINKS, Header
from metric_learning.readers.layouts.tables.table import Table

_VARIANT_LINKS = ("variantimage", "variantimageurl")
# Written only in a product's first row. The other columns are of one variant, or long HTML.
_OF_THE_PRODUCT = ("title", "vendor", "type", "productcategory", "tags", "status")


def recognises(header: Header) -> bool:
    return bool(header.named(*HANDLES) and header.named(*PICTURE_LINKS))


def pictures(export: Table, reading: Reading) -> Table:
    """A table with a row for each picture of each product, and its downloaded file."""
    header, columns = export.header, export.columns
    handle = header.named(*HANDLES)[0]
    label = handle if export.label is None or not reading.label_column else export.label
    kept = list(dict.fromkeys([label, handle, *header.named(*_OF_THE_PRODUCT)]))
    links = [export.path, *header.named(*_VARIANT_LINKS)]
    products: dict[str, dict[int, str]] = defaultdict(dict)
    found: dict[tuple[str, str], tuple[int, str, list[str]]] = {}
    for row, product in enumerate(map(clean_label, columns[handle])):
        for place in kept:
            if not products[product].get(place):
                products[product][place] = columns[place][row]
        for link in filter(None, (columns[place][row] for place in links)):
            cells = [columns[place][row] or products[product][place] for place in kept]
            found.setdefault((product, link.partition("?")[0]), (row, link, cells))
    if not found:
        raise InputError(f"{header.file} links to no picture. Export products that have some.")
    if bare := sorted(products.keys() - {product for product, _ in found}):
        reading.remark(f"Left out each product with no picture: {len(bare):,} ({examples(bare)}).")
    files, paths = _downloads(export, reading), []
    taken: dict[str, str] = {}
    for (product, address), (row, link, _) in found.items():
        paths.append(path := _file_of(link, product, files, export, row))
        if taken.setdefault(path, address) != address:
            raise export.fault(
                row,
                f"{quoted(address)} and {quoted(taken[path])} have one file name. Download each "
                "product's pictures into a folder named after its handle.",
            )
    rows, _, cells_of_rows = zip(*found.values(), strict=True)
    names = ["path", *(header.names[place] for place in kept)]
    return Table(
        replace(header, names=names),
        [paths, *map(list, zip(*cells_of_rows, strict=True))],
        [export.rows[row] for row in rows],
        path=0,
        label=1,
    )


def _downloads(export: Table, reading: Reading) -> dict[str, list[str]]:
    """The files at any depth, by name, as paths from where the table's paths start."""
    root, files = reading.image_root or export.header.file.parent, defaultdict(list)
    for path in folders.listing(root, reading):
        files[os.path.basename(path)].append(os.path.relpath(path, root))
    return files


def _file_of(link: str, product: str, files: dict[str, list[str]], export: Table, row: int) -> str:
    address, mark, query = link.partition("?")
    name = address.rpartition("/")[2]
    spellings = (unquote(name), name, unquote(name) + mark + query)  # wget keeps the query
    found = next(filter(None, map(files.get, spellings)), [unquote(name)])
    found = [path for path in found if product in path.split(os.sep)[:-1]] or found
    if len(found) > 1:
        raise export.fault(row, f"{examples(found)} could each be its picture. Keep only one.")
    return found[0]
