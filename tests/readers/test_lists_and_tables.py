import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metric_learning.errors import InputError
from metric_learning.readers.layouts import read_dataset, read_images
from tests.readers.pictures import contents, entries, write

CLEAN = [("a/red shoe.JPG", "62"), ("鞋/2.png", "1262")]
OML = "label,path,split,is_query,is_gallery"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", ["data.txt", "data.csv"])
@pytest.mark.parametrize(
    "text",
    [
        "a/red shoe.JPG 62\n鞋/2.png 1262",
        "\ufeffa/red shoe.JPG 62\r\n鞋/2.png 1262\r\n",
        "a/red shoe.JPG 62\r鞋/2.png 1262\r",
        "\n a\\red shoe.JPG\t62 \n\n.\\鞋\\2.png   1262\n\t\n",
        "a/red shoe.JPG;62;\n;;\n鞋/2.png;1262;\n",
        '"a/red shoe.JPG","62"\n"鞋/2.png", "1262"\n',
        "My shoes\n# made by hand\npath label\na/red shoe.JPG 62\n# old.jpg 3\n鞋/2.png 1262\n",
        "Images\nPhoto id list\na/red shoe.JPG 62\n鞋/2.png 1262\n",
        "Image,Id\na/red shoe.JPG,62\n鞋/2.png,1262\n",
        "posting_id,image,title,label_group\np1,a/red shoe.JPG,x,62\np2,鞋/2.png,y,1262\n",
        "id,image,species,individual_id\n1,a/red shoe.JPG,orca,62\n2,鞋/2.png,orca,1262\n",
        'path,label\n"a/red shoe.JPG,",62\n鞋/2.png,1262\n',
        "path,label\na/red shoe.JPG,62.0\n鞋/2.png,1262.0\n",
        "path,label\na/red shoe.JPG,62\n鞋/2.png,1262\n",
        "\ufeffLabel ; Note; PATH\r\n62;x, y;a\\red shoe.JPG\r\n;;\r\n1262;;鞋/2.png\r\n",
        "Image,,\nAs of 3.4.,,\n\n,File Name,Class\n0,a/red shoe.JPG,62\n1,鞋/2.png,1262\n",
        'sep=\t\npath\tlabel\tnote\na/red shoe.JPG\t62\t"x\ny"\npath\tlabel\n鞋/2.png\t1262\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, tmp_path, text, name):
    dataset = read_dataset(saved(text, name))
    assert contents(dataset, tmp_path) == {"train": CLEAN}
    assert not dataset.has_parts


words = st.text("ab ,;'\"é鞋1", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(words, words), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator):
    folder, rows = tmp_path_factory.mktemp("table"), [(f"{a}.jpg", b) for a, b in rows]
    with open(folder / "t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("path", "label"), *rows])
    assert entries(read_images(folder / "t.csv"), folder) == rows


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("a.jpg golden delicious\nb.jpg iPhone 12\n", ["golden delicious", "iPhone 12"]),
        ("a.jpg\tiPhone 11\nb.jpg\tiPhone 12\n", ["iPhone 11", "iPhone 12"]),
        ('a.jpg "iPhone 11"\nb.jpg 27" screen\n', ["iPhone 11", '27" screen']),
        ("x.png files/a.jpg 007\nb.jpg 7\n", ["007", "7"]),
        ("a.jpg caf\u00e9\nb.jpg cafe\u0301\n", ["café", "café"]),
    ],
)
def test_labels_in_lists(saved, text, labels):
    images = read_dataset(saved(text, "a.txt")).train
    assert (images.labels.tolist(), images.groups) == (labels, None)


@pytest.mark.parametrize("separator", " \t")
def test_a_paddleclas_id_groups_images_only_within_a_label(saved, separator):
    text = "a.jpg 1 5\nb.jpg 1 5\nc.jpg 1 6\nd.jpg 2 5\n".replace(" ", separator)
    images = read_dataset(saved(text, "a.txt")).train
    assert images.labels.tolist() == ["1", "1", "1", "2"]
    assert (images.groups == images.groups[0]).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "a.jpg\n\nb.jpg\n", "(?s)have no labels.*metric-learning group"),
        ("a.txt", "a.jpg 1\nb 2\n", "line 2: .* names no image"),
        ("a.txt", "b 2\na.jpg 1\n", "line 1: .* names no image"),
        ("a.txt", "cats/b cat\na.jpg dog\n", "line 1: .* names no image"),
        ("a.csv", "a.jpg,1\npath,label\nb.jpg,2\n", "line 1 lies above the header"),
        ("a.txt", "a.jxl 1\nb.jpg 2\n", "line 1: .* names no image"),
        ("a.txt", "a.jpg 1 5\nb.jpg 2\n", "line 2 has no id"),
        ("a.txt", "a.jpg shoe 5\nb.jpg hat 6\n", "one label, or a label and an id"),
        ("a.txt", "a.jpg 1 2 3 4\n", "more than a label and an id"),
        ("a.txt", "", "lists no image"),
        ("a.txt", "a.jpg 1\n".encode("utf-16"), "--encoding"),
        ("a.txt", "a.jpg é\n".encode("cp1252"), "--encoding"),
        pytest.param("a.txt", "x" * 200_000, "limit of 100,000", id="long line"),
        pytest.param("a.txt", "a.jpg " + "x" * 2001, "limit of 2,000", id="long label"),
        ("a.csv", "path,kind\na.jpg,1\n", 'no column is named `label`.*"kind".*--label_column'),
        ("a.csv", "shot,size,kind\na.jpg,1,2\n", "no header.*--path_column"),
        ("a.csv", "path,label,Label\na.jpg,1,2\n", "could each be the label"),
        ("a.csv", "image,id,label_group\na.jpg,1,2\nb.jpg,1,2\n", "one with --label_column"),
        ("a.csv", "image,file,label\na.jpg,b.jpg,2\n", "one with --path_column"),
        ("a.csv", 'image,label\na.jpg,"[{""x"": 1}]"\n', "line 2: .*Export them as COCO"),
        ("a.csv", "path,label\n", "no rows"),
        ("a.csv", "path,label\na.jpg,1\n,2\n", "line 3: the path is empty"),
        ("a.csv", "path,label\na.jpg,shoe, red\n", "line 2: 3 fields"),
        ("a.csv", 'path,label\na.jpg,"shoe\nb.jpg,hat\n', "line 2: .*double quotes"),
        ("a.csv", "path,label,split\na.jpg,1,dev\n", 'line 2: split is "dev"'),
        ("a.csv", f"{OML}\n1,a.jpg,validation,maybe,1\n", 'line 2: is_query is "maybe"'),
        ("a.csv", f"{OML}\n1,a.jpg,validation,0,0\n", "line 2: neither"),
        ("a.csv", f"{OML}\n1,a.jpg,validation,1,0\n", "no gallery part"),
        ("a.csv", "path,label,x_1,x_2,y_1,y_2\na.jpg,1,9,5,0,5\n", "x_1 < x_2"),
        ("a.csv", "path,label,x_1,x_2,y_1,y_2\na.jpg,1,0,inf,0,5\n", "line 2: the box"),
        ("a.csv", "path;label;x_1;x_2;y_1;y_2\na.jpg;1;0;1,200;0;5\n", "plain numbers"),
        ("a.xlsx", "PK", "CSV UTF-8"),
    ],
)
def test_a_faulty_file_gets_its_place_and_cause(saved, name, text, message):
    with pytest.raises(InputError, match=message):
        read_dataset(saved(text, name))


def test_an_open_metric_learning_table(saved, tmp_path):
    file = saved(
        f"{OML},category,sequence,x_1,x_2,y_1,y_2\n"
        "1,t.jpg,train,,,top,s0,,,,\n"
        '2,q.jpg,validation,True,False,shoe,s1,1,30.0,2,"39,5"\n'
        "2,b.jpg,Validation,TRUE,1.0,shoe,,,,,\n"
        "2,g.jpg,validation,False,True,shoe,,,,,\n"
    )
    dataset = read_dataset(tmp_path)
    assert contents(dataset, tmp_path) == {
        "train": [("t.jpg", "1")],
        "query": [("q.jpg", "2"), ("b.jpg", "2")],
        "gallery": [("b.jpg", "2"), ("g.jpg", "2")],
    }
    query, gallery = dataset.test.query, dataset.test.gallery
    assert [query.box(0), query.box(1)] == [(1, 2, 30, 40), None]
    assert query.categories.tolist() == ["shoe", "shoe"]
    assert query.groups[0] == "s1"
    assert gallery.groups.tolist() == ["", ""]
    assert query.identities[1] == gallery.identities[0]
    assert len(read_images(file)) == 4


def test_rows_that_are_all_query_and_gallery_are_leave_one_out(saved):
    dataset = read_dataset(saved(f"{OML}\n1,t.jpg,train,,\n2,a.jpg,validation,1,1\n"))
    assert (len(dataset.test.query), dataset.test.gallery) == (1, None)


def test_a_split_column_alone_names_the_parts(saved):
    dataset = read_dataset(saved("path,label,split\na.jpg,1,train\nb.jpg,2,val\nc.jpg,3,TEST\n"))
    assert list(dataset.parts()) == ["train", "validation", "test"]


@pytest.mark.parametrize("text", ["b.jpg\na b.jpg\n", "path\nb.jpg\na b.jpg\n"])
def test_embedding_needs_no_labels_and_keeps_the_order(saved, tmp_path, text):
    images = read_images(saved(text, "a.txt"))
    assert (images.paths, images.labels) == ([f"{tmp_path}/b.jpg", f"{tmp_path}/a b.jpg"], None)


def test_image_root_moves_relative_paths_only(saved, tmp_path):
    (tmp_path / "root").mkdir()
    images = read_images(saved("a.jpg 1\n/b.jpg 2\n", "a.txt"), tmp_path / "root")
    assert images.paths == [f"{tmp_path}/root/a.jpg", "/b.jpg"]


@pytest.mark.parametrize("title", ["", "My pets\n", "path label\n"])
@pytest.mark.parametrize("line", ["{} {}", "{}\t{}", "{},{}", '"{}" {}'])
@pytest.mark.parametrize("last", ["rex", "rex.jpg"])
def test_names_may_lack_their_extensions(saved, tmp_path, title, line, last):
    files = ["images/tom_1.5.PNG", "images/kit.jpg", "images/rex.jpg"]
    write(tmp_path, *files, "images/kit.png")
    rows = zip(["tom_1.5", "kit", last], ["cat", "cat", "big dog"], strict=True)
    file = saved(title + "\n".join(line.format(*row) for row in rows), "list.txt")
    dataset = read_dataset(file)
    assert entries(dataset.train, tmp_path) == list(
        zip(files, ["cat", "cat", "big dog"], strict=True)
    )
    assert len(dataset.remarks) == (title == "My pets\n")


def test_a_missing_name_without_its_extension_stays_in_the_list(saved, tmp_path):
    write(tmp_path, "kit.jpg")
    assert read_images(saved("tom cat\nkit cat", "a.txt")).paths[0] == f"{tmp_path}/tom"


@pytest.mark.parametrize("name", ["sequence", "Encounter", "burst_id", "Session ID", "video"])
def test_the_usual_names_of_a_sequence(saved, name):
    images = read_images(saved(f"path,label,{name},taken\na.jpg,1,x,2026-03-01 08:00\nb.jpg,1,,"))
    assert images.groups.tolist() == ["x", ""]
    assert images.taken.tolist() == ["2026-03-01T08:00:00", ""]
