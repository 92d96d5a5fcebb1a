"""Text is read however it was saved, and files are replaced whole or not at all."""

import os
import resource
import stat
from pathlib import Path

import pytest

from steadyrl.errors import SteadyError
from steadyrl.files import read_text, write_whole

WORDS = ["x", "Zürich", "é è", "ÉÉ", "Ã", "1\xa0500", "€5", "“x” – ™", "½ ±"]


@pytest.mark.parametrize(
    ("bom", "encoding"),
    [(bom, name) for bom in ("", "\ufeff") for name in ("utf-8", "utf-16-le", "utf-16-be")]
    + [("", "cp1252")],
)
def test_short_and_long_tables_are_decoded_and_encoded_as_they_came(tmp_path, bom, encoding):
    path = tmp_path / "table"
    for word in WORDS + ["東京", "Москва", "😀"] * (encoding != "cp1252"):
        for content in (f"a,{word}", f"a\r\n{word}\r\n", "1;2\n" * 2000 + word + "\n3;4" * 300):
            path.write_bytes((bom + content).encode(encoding))
            text = read_text(path, 10**6)
            assert text.content == content
            assert text.encode(content) == path.read_bytes()


def test_another_code_page_passes_through(tmp_path):
    (tmp_path / "table").write_bytes(data := "n,city\n1,東京、大阪\n".encode("shift-jis"))
    text = read_text(tmp_path / "table", 100)
    assert text.content.startswith("n,city\n1,") and text.encode(text.content) == data


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"PK\3\4\0\0\0\0", "not text"), (b"a\nb\0\nc", "not text"), (b"a" * 11, "limit of 10 bytes")],
)
def test_binary_and_oversized_files_are_refused(tmp_path, data, message):
    (tmp_path / "table").write_bytes(data)
    with pytest.raises(SteadyError, match=message):
        read_text(tmp_path / "table", 10)


def test_a_write_that_fails_half_way_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(SteadyError, match=r"Cannot write to .*table.csv: File too large"):
            write_whole(path, bytes(2000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_whole(link, b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_not_replaced(tmp_path):
    path = tmp_path / "kept"
    path.write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(SteadyError, match="Permission denied"):
        write_whole(path, b"new")
    assert path.read_bytes() == b"old"


def test_a_pipe_is_written_to(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"rows")
        assert reader.read() == b"rows"


def test_an_open_stream_keeps_what_was_written_before(tmp_path):
    with (tmp_path / "log").open("w+b", buffering=0) as log:
        log.write(b"first ")
        write_whole(Path(f"/dev/fd/{log.fileno()}"), b"second")
        log.seek(0)
        assert log.read() == b"first second"
